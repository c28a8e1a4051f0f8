"""This package holds what every back end lowers to, and what rules make of it. It imports no GPU library."""
