"""This module handles text from file names that are not valid Unicode."""

from typing import Any


def encodable(value: Any) -> Any:
    """Return plain data with each undecodable byte of its texts written as an escape."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {encodable(key): encodable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [encodable(each) for each in value]
    return value
