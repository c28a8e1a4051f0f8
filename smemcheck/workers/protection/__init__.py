"""This package keeps the checked code from changing the user's files. It needs only the standard library."""
