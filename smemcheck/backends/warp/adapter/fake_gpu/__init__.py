"""These modules give a dry run a CUDA device on which no kernel runs."""
