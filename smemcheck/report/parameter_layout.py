"""This module holds what `explain` prints for a compiled kernel: its parameter layout."""

from smemcheck.model.binary import CudaKernel, Parameter

_COLUMNS = ("argument", "offset", "size", "align", "pack as", "PTX", "")
_NUMBERS = 4  # the columns that are aligned to the right


def parameter_layout(kernel: CudaKernel) -> str:
    facts = kernel.binary
    lines = [f"symbol: {facts.symbol}", ""] if facts.symbol != kernel.name else []
    lines += _table(facts.parameters)
    if any(parameter.align > 16 for parameter in facts.parameters):
        lines.append("The offsets hold for this architecture only, because a parameter is aligned to over 16 B.")
    return "\n".join(lines) + "\n"


def _table(parameters: tuple[Parameter, ...]) -> list[str]:
    if not parameters:
        return ["It takes no parameters."]
    rows: list[tuple[str, ...]] = [_COLUMNS]
    end = 0
    for number, each in enumerate(parameters, 1):
        if each.offset > end:
            rows.append(("", str(end), str(each.offset - end), "", "(padding)", "", ""))
        numbers = map(str, (number, each.offset, each.size, each.align))
        rows.append((*numbers, each.packed_as, each.ptx_type, _remark(each)))
        end = each.offset + each.size
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.rjust(widths[i]) if i < _NUMBERS else cell.ljust(widths[i]) for i, cell in enumerate(row))
        for row in rows
    ]
    return [*(line.rstrip() for line in lines), f"parameters: {end:,} B"]


def _remark(parameter: Parameter) -> str:
    if parameter.implicit:
        return "Triton's scratch pointer"
    if parameter.source_type:
        return parameter.source_type if len(parameter.source_type) <= 60 else parameter.source_type[:60] + "..."
    return "or a pointer" if parameter.maybe_pointer else ""
