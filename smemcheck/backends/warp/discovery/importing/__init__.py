"""These modules import the user's files and call their factories, inside a worker."""
