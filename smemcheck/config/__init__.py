"""This package holds settings, the project file and argument grids."""
