"""This package works out what Warp's generated adjoints read, and where that is not what the forward pass saw."""
