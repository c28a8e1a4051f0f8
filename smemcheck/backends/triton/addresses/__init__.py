"""This package evaluates the addresses of a launch from Triton's IR. It imports neither Triton nor PyTorch."""
