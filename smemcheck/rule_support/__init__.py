"""This package holds what the rules share: the shape of a rule, common wording and common remedies."""
