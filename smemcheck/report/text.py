"""The report for a terminal."""

from collections import Counter
from collections.abc import Sequence

from smemcheck.core import fit
from smemcheck.core.findings import Report, titled
from smemcheck.core.model import Kernel, Pass
from smemcheck.core.settings import Settings
from smemcheck.report.findings_text import findings_text, paint, printable

_MOST_NOTES = 12


def text_report(report: Report, kernels: Sequence[Kernel], settings: Settings, color: bool = False) -> str:
    shown = [kernel for kernel in kernels if kernel.backend != "triton" and kernel.takes_memory]
    sections = ["\n".join(_kernel(kernel, settings) for kernel in shown)]
    if any(kernel.backend == "triton" for kernel in kernels):
        from smemcheck.report.triton_table import config_table

        sections.append(config_table(kernels, settings).rstrip())
    notes = [f"note: {note.file}:{note.line}: {note.message}" for note in report.notes]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"note: and {len(notes) - _MOST_NOTES} more, which `--format json` lists"]
    sections.append("\n".join(notes))
    if report.suggested_configuration:
        lead = "To have `smemcheck check` repeat these factory calls, add this to pyproject.toml:"
        sections.append(f"{lead}\n\n{report.suggested_configuration}")
    body = "".join(printable(section) + "\n\n" for section in sections if section)
    others = sum(kernel.backend != "triton" and not kernel.gaps for kernel in kernels) - sum(not k.gaps for k in shown)
    return findings_text(report.findings, color) + body + paint(summary(report, others), "strong", color) + "\n"


def summary(report: Report, others: int = 0) -> str:
    counts = Counter(finding.severity for finding in report.findings)
    parts = [f"{counts[name]} {name}{'s' * (counts[name] > 1 and name != 'unchecked')}" for name in counts]
    besides = f", and {others} more that take{'s' * (others == 1)} none" if others else ""
    coverage = f"checked {report.coverage.checked} of {report.coverage.total} kernels that can reach shared memory"
    return f"{', '.join(parts) or 'no findings'}; {coverage}{besides}"


def _kernel(kernel: Kernel, settings: Settings) -> str:
    head = f"{kernel.span}: {titled(kernel)}"
    if kernel.block_dim:
        head += f", block_dim {kernel.block_dim}" + (
            f" (from {kernel.block_dim_origin})" * bool(kernel.block_dim_origin)
        )
    if kernel.other_block_dims:
        head += f", also checked at {', '.join(map(str, kernel.other_block_dims))}"
    if kernel.launch:
        head += f", launched at {kernel.launch}"
    return "\n".join([head, *(f"  {name:<8}  {pass_line(kernel, usage, settings)}" for name, usage in kernel.passes())])


def pass_line(kernel: Kernel, usage: Pass, settings: Settings) -> str:
    targets = fit.targets_of(kernel, settings)
    statics = [usage.static_on(gpu.name) for gpu in targets if not gpu.is_cpu] or [usage.static]
    static = max(statics, key=lambda each: (each.low, each.exact))
    requested = "an unknown size" if usage.requested is None else f"{usage.requested:,} B"
    needed = "an unknown size" if usage.needed is None else f"{usage.needed:,} B"
    if usage.needed is not None and not usage.needed_exact:
        needed = f"at least {needed} (a lower bound, no proof of safety)"
    figures = f"requests {requested}, needs {needed}, static {'' if static.exact else 'at least '}{static.low:,} B"
    over = [gpu.name for gpu in targets if not fit.fits(usage, gpu)]
    doubtful = [gpu.name for gpu in targets if fit.in_doubt(usage, gpu)]
    fitting = [gpu.name for gpu in targets if gpu.name not in over + doubtful]
    if not settings.gpus and len(fitting) == len(targets) > 1:
        return f"{figures}; fits every known GPU"
    if not settings.gpus and len(over) == len(targets) > 1:
        return f"{figures}; fits no known GPU"
    verdicts = (("fits", fitting), ("may fit, depending on its exact static bytes,", doubtful), ("does not fit", over))
    return "; ".join([figures, *(f"{words} {' '.join(names)}" for words, names in verdicts if names)])
