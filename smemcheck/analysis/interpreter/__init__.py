"""The abstract interpreter takes all the threads of one block through a kernel at once, and emits events."""
