"""These modules run Warp's CUDA compiler in a process of its own."""
