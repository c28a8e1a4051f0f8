"""The Warp back end."""
