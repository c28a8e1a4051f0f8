"""This package finds how much shared memory each pass takes, and which layouts cannot fit whatever threads do."""
