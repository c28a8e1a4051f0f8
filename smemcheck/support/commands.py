"""This module splits commands that users write as one text."""

import os
import re
import shlex

from smemcheck.support.errors import UsageError

_WINDOWS_PATH = re.compile(r"\\[\w.]")  # a shell has no use for such an escape


def split_command(text: str) -> list[str]:
    r"""Return words as a shell splits them, except that backslashes escape nothing on Windows or beside a Windows path.

    As the first word, `tools\sim.py` names the same script on every system.
    """
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt" or _WINDOWS_PATH.search(text):
        lexer.escape = ""
    try:
        words = list(lexer)
    except ValueError as error:
        raise UsageError(f"cannot split `{text}` into words: {str(error).lower()}") from None
    if words:
        words[0] = words[0].replace("\\", os.sep)
    return words
