"""This package holds the renderers, one file for each format."""
