"""This package is the back end for CUDA C++ and PTX."""
