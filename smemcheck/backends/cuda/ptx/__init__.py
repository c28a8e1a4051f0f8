"""Reading PTX text. Nothing here knows about the rules."""
