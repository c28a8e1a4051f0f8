"""`sanitize`, which joins the static analysis of each launch to its execution."""
