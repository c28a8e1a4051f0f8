"""These modules read Warp's kernel and function objects without building them."""
