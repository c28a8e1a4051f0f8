"""This package reads C++: native snippets, and the CUDA that Warp emits."""
