"""These modules resolve names across the summaries, to find a project's kernels, launches and factory calls."""
