"""This module implements `smemcheck server`."""

import importlib.util
from argparse import Namespace

from smemcheck.support.errors import UsageError


def execute(options: Namespace) -> int:
    if importlib.util.find_spec("pygls") is None:
        raise UsageError("the language server needs pygls; install smemcheck with its `lsp` extra")
    from smemcheck.lsp.server import serve

    return serve()
