"""These modules run one block of a compiled kernel on concrete addresses, and count what it costs."""
