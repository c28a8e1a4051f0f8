"""This package traces the front end of Warp, and lowers what it builds to the IR."""
