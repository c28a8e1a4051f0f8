"""This package checks launches as they happen."""
