"""Each back end in this package lowers one kind of kernel to the core model."""
