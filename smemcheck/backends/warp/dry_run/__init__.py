"""This package runs a program as if on a GPU, and records its launches."""
