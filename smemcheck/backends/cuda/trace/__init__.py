"""This package follows addresses through a kernel, by running its PTX on partly known values."""
