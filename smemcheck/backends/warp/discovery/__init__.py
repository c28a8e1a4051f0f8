"""This package finds a project's kernels: from its source, then by importing it."""
