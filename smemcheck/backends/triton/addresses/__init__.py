"""Evaluates the addresses of a launch from Triton's IR. Imports neither Triton nor PyTorch."""
