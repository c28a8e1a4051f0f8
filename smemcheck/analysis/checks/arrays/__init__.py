"""These checks are of global arrays."""
