"""This package defines the IR: what the front end made of each function, as immutable data."""
