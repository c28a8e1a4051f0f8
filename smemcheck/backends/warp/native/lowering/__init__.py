"""This package lowers the syntax tree of a snippet to the IR. Each module builds on the one before it in this order:

`cpp_types`, `builder`, `places`, `declarations`, `expressions`, `assembly`, `calls`, `statements`. Then `tidying`
goes over the result.
"""
