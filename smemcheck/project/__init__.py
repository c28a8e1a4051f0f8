"""Finding a project's kernels and checking them in worker processes."""
