"""This is the Warp back end."""
