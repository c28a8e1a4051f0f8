"""This package runs a job in another process, and the cache of its results."""
