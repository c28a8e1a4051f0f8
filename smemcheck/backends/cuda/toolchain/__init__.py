"""This package gets PTX out of CUDA sources with the user's nvcc."""
