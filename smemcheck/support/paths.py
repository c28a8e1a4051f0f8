"""This module works out whose a file is, and how its path is shown."""

import os
import sys

OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_FOLDERS = (os.path.dirname(os.__file__) + os.sep, os.path.join(sys.base_prefix, "DLLs", ""))


def absolute(file: str) -> str:
    return file if file.startswith("<") else os.path.abspath(file)


def shown_path(file: str) -> str:
    """Return the path, relative to the current folder where the file is inside it."""
    here = os.path.join(os.getcwd(), "")
    return file.removeprefix(here).replace(os.sep, "/")


def is_installed(file: str) -> bool:
    return file.startswith(_STANDARD_FOLDERS) or _is_in_site_packages(file)


def is_standard(file: str) -> bool:
    """Tell whether it belongs to Python's own library."""
    return file.startswith(_STANDARD_FOLDERS) and not _is_in_site_packages(file)


def _is_in_site_packages(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.split(os.sep))
