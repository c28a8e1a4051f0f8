"""This module writes keys of `[tool.smemcheck]`, and leaves every other byte of pyproject.toml as it is."""

import codecs
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from smemcheck.support.errors import UsageError
from smemcheck.support.files import write_atomically
from smemcheck.support.paths import shown_path

Lists = Mapping[str, Sequence[str]]
_LONGEST_LINE = 80


def table_text(values: Lists) -> str:
    table = tomlkit.table()
    table.update({key: _array(items) for key, items in values.items()})
    return f"[tool.smemcheck]\n{table.as_string()}"


def write_keys(path: str, values: Lists) -> None:
    try:
        data = Path(path).read_bytes() if Path(path).exists() else b""
        text = _with_keys(data.decode("utf-8-sig"), values)
        write_atomically(path, text.encode("utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"))
    except OSError as error:
        raise UsageError(f"cannot write {shown_path(path)}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(
            f"cannot edit {shown_path(path)}: {error}; put this there yourself:\n\n{table_text(values)}"
        ) from None


def _with_keys(text: str, values: Lists) -> str:
    if "\r\n" in text and text.count("\r\n") == text.count("\n"):
        return _with_keys(text.replace("\r\n", "\n"), values).replace("\n", "\r\n")
    expected = tomllib.loads(text)
    tools = expected.setdefault("tool", {})
    if not isinstance(tools, dict):
        raise ValueError("`tool` is not a table")
    if "smemcheck" in tools:
        document: Any = tomlkit.parse(text)
        for key, items in values.items():
            _set(document["tool"]["smemcheck"], key, items)
        edited = tomlkit.dumps(document)
    else:
        blank_line = "\n" if text.endswith("\n") else "\n\n"
        edited = (text + blank_line if text else "") + table_text(values)
    tools.setdefault("smemcheck", {}).update({key: list(items) for key, items in values.items()})
    if tomllib.loads(edited) != expected:
        raise ValueError("the edit would change other keys")
    return edited


def _set(table: Any, key: str, items: Sequence[str]) -> None:
    """A list that only grows keeps its comments."""
    old = list(table.get(key, ()))
    if old and old == list(items[: len(old)]):
        table[key].extend(items[len(old) :])
        if len(items) > len(old) and _is_long(items):
            table[key].multiline("\n" not in table[key].as_string())
    else:
        table[key] = _array(items)


def _array(items: Sequence[str]) -> Any:
    array = tomlkit.array()
    array.extend(items)
    return array.multiline(_is_long(items))


def _is_long(items: Sequence[str]) -> bool:
    return len(str(list(items))) > _LONGEST_LINE
