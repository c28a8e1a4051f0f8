"""This package is the back end for Triton programs."""
