"""Executing a kernel's CUDA source on the CPU, and watching its accesses. The C++ is in `cpp/`."""
