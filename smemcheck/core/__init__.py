"""The model that every back end lowers to. Imports no GPU library."""
