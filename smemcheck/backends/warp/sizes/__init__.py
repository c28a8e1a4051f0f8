"""Frames and their sizes."""
