"""This package reads PTX text. Nothing here knows about the rules."""
