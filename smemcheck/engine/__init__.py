"""This package carries out one run: it plans jobs, gathers facts, applies the rules, and counts what was covered."""
