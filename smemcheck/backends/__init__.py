"""Back ends: each lowers one kind of kernel to the core model."""
