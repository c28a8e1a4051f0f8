"""This package reads launches from host code, which the host compiler folds and nothing runs."""
