"""These modules intercept Warp's launches, and read or repair the kernels that a GPU has loaded."""
