"""This module reads the headers that a program's own C++ includes."""

import re
from collections.abc import Sequence
from pathlib import Path

from smemcheck.backends.warp.native.cpp import code_only

_INCLUDE = re.compile(r'^[ \t]*#\s*include\s*["<]([^">\n]+)[">]', re.MULTILINE)


def included_code(text: str, include_folders: Sequence[str]) -> str:
    """Return the code of every header that `text` leads to. One that is not found is Warp's or the compiler's."""
    folders = [Path(folder) for folder in include_folders]
    headers: dict[Path, str] = {}
    pending = [(text, folders)]
    while pending:
        source, searched = pending.pop()
        for name in _INCLUDE.findall(source):
            header = _find(Path(name), searched)
            if header is not None and header not in headers:
                headers[header] = header.read_text(encoding="utf-8", errors="replace")
                pending.append((headers[header], [header.parent, *folders]))
    return "\n".join(map(code_only, headers.values()))


def _find(name: Path, folders: list[Path]) -> Path | None:
    candidates = [name] if name.is_absolute() else [folder / name for folder in folders]
    return next((each.resolve() for each in candidates if each.is_file()), None)
