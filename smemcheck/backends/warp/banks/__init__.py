"""These modules count the bank conflicts of a Warp kernel, for `--banks`."""
