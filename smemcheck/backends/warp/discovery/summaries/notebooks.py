"""This module finds the kernels that a notebook defines. They are counted and named, but no cell is run."""

import json
import re
import warnings

from msgspec.structs import replace

from smemcheck.backends.warp.discovery.summaries.scan import summarize
from smemcheck.backends.warp.discovery.summaries.summary import Summary

_MAGIC = re.compile(r"^([ \t]*)(?:[\w, ]+=[ \t]*)?[%!]+[a-zA-Z].*$", re.MULTILINE)


def summarize_notebook(source: bytes, file: str) -> Summary:
    import nbformat

    try:
        text = source.decode("utf-8-sig")
        with warnings.catch_warnings(action="ignore"):
            notebook = nbformat.convert(nbformat.reader.reads(text), 4)  # type: ignore[no-untyped-call]
        cells = ["".join(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError) as error:
        return Summary(problem=f"it is not a notebook: {error}")
    code = []
    for number, cell in enumerate(cells, start=1):
        for version in (cell, _MAGIC.sub(r"\1pass", cell)):
            if not (problem := summarize(version.encode(errors="replace"), file).problem):
                code.append(version)
                break
        else:
            if ".kernel" in cell:
                return Summary(problem=f"in code cell {number}, {problem}")
    summary = summarize("\n".join(code).encode(errors="replace"), file)
    summary.launches.clear()
    # Each function gets the line of the file on which its `def` is stored.
    position = 0
    for function in summary.functions:
        found = text.find(json.dumps(function.span.text, ensure_ascii=False)[1:-1], position)
        position = max(position, found + 1)
        function.span = replace(function.span, line=text.count("\n", 0, position) + 1)
    return summary
