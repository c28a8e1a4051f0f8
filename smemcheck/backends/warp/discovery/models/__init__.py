"""These modules give each live kernel its model, from the analysis or from the cache, inside a worker."""
