"""This package holds plumbing that knows nothing of kernels: files, processes, patching, errors."""
