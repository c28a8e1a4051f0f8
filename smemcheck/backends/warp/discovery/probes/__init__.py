"""These modules make kernels from factories whose arguments have to be guessed, inside a worker."""
