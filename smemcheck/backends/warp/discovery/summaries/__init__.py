"""These modules summarise one file from its AST, without running it."""
