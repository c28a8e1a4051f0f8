"""This package dry-runs a project's tests for their launches."""
