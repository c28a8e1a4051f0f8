"""Errors that reach the user as one message."""


class UsageError(ValueError):
    """The call or the configuration is wrong."""


class CannotCheck(Exception):
    """The analysis cannot finish. Becomes an `unchecked` finding."""


def describe(error: BaseException) -> str:
    """An exception as the last line of its traceback would show it."""
    text = str(error).strip()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def suggestion(word: str, known: list[str]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    import difflib

    close = difflib.get_close_matches(word, known, n=1, cutoff=0.6)
    return f" Did you mean `{close[0]}`?" if close else ""
