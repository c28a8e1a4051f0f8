"""This module tries paddings against bank conflicts, counts again, and keeps the best where its gain is clear."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.engine.fix import Fixed, Fixer, Refused, Repairs, Trial, fault_of, kernel_key, showing
from smemcheck.engine.judge import Judged
from smemcheck.fixes import Proposer
from smemcheck.fixes.source import Unfixable
from smemcheck.model import fit, timing
from smemcheck.model.banks import BANK_BYTES
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.frames import Buffer
from smemcheck.model.remedies import AllOf, PadRows
from smemcheck.rules.bank_conflict import RULE

# One word ends most conflicts. A whole vector leaves some, and keeps the wide loads and stores.
_PADDING_BYTES = (BANK_BYTES, 16)
_LEAST_GAIN = 1.25
_MOST_LOSS = 1.02  # of any other pass, which is within the estimate's noise


class _Candidate(NamedTuple):
    gain: float
    trial: Trial


def with_paddings(fixer: Fixer, repairs: Repairs) -> Repairs:
    verdicts: dict[object, Diagnostic] = {}  # by kernel, what is to be said if its conflicts stay
    while diagnostic := next((each for each in _conflicts(repairs.judged) if _owner(each) not in verdicts), None):
        try:
            best = _best(fixer, repairs, diagnostic)
        except Refused as refusal:
            verdicts[_owner(diagnostic)] = replace(diagnostic, help=f"not fixed: {refusal}")
            continue
        fix, gain = best.trial.proposal.fix, f"an estimated {best.gain:.1f} times as fast"
        if not fixer.accepts(fix):
            help = f"padded, it is {gain}\nnot fixed without `--unsafe-fixes`: {best.trial.proposal.doubts[0]}"
            verdicts[_owner(diagnostic)] = replace(diagnostic, help=help, fix=fix)
            continue
        after = next(each for each in best.trial.judged.measured if kernel_key(each) == _owner(diagnostic))
        fixed = [*repairs.fixed, Fixed(diagnostic, fix.safe, after)]
        repairs = Repairs(best.trial.changes, fixed, best.trial.judged, fixer.explained(best.trial))
    return repairs._replace(unfixed=[_with_verdict(each, verdicts) for each in repairs.unfixed])


def _conflicts(judged: Judged) -> list[Diagnostic]:
    return [each for each in judged.diagnostics if each.rule == RULE.name]


def _owner(diagnostic: Diagnostic) -> object:
    return kernel_key(diagnostic.kernel)


def _with_verdict(diagnostic: Diagnostic, verdicts: dict[object, Diagnostic]) -> Diagnostic:
    if diagnostic.rule != RULE.name:
        return diagnostic
    verdict = verdicts[_owner(diagnostic)]
    return replace(diagnostic, help=f"{diagnostic.help}\n{verdict.help}", fix=verdict.fix)


def _best(fixer: Fixer, repairs: Repairs, diagnostic: Diagnostic) -> _Candidate:
    candidates, refusals = [], []
    for remedy in _remedies(diagnostic, repairs):
        try:
            trial = fixer.tried(repairs, replace(diagnostic, remedies=(remedy,)))
            candidates.append(_Candidate(_gain(repairs.judged, trial.judged, diagnostic), trial))
        except Refused as refusal:
            refusals.append(refusal)
    if not candidates:
        raise refusals[0]
    best = max(candidates, key=lambda each: each.gain)
    if best.gain < _LEAST_GAIN:
        raise Refused(f"with the best padding it is only an estimated {best.gain:.2f} times as fast")
    return best


def _remedies(diagnostic: Diagnostic, repairs: Repairs) -> Iterator[AllOf]:
    """Each pads all the kernel's conflicting tiles that can be, since one alone often gains little."""
    counts = [usage.banks for _, usage in diagnostic.kernel.passes() if usage.banks] if diagnostic.kernel else []
    lines = [line for count in counts for line in count.main_conflicts()]
    tiles = {line.tile.span: line.tile for line in lines if line.tile and len(line.tile.shape) > 1}
    with showing(repairs.changes):
        options = replace(diagnostic, remedies=tuple(_padding(each, BANK_BYTES) for each in tiles.values()))
        outcomes = list(zip(tiles.values(), Proposer().outcomes(options), strict=True))
    paddable = [tile for tile, outcome in outcomes if not isinstance(outcome, Unfixable)]
    if not paddable:
        reasons = [f"the tile of line {tile.span.line} cannot be padded: {outcome}" for tile, outcome in outcomes]
        raise Refused(next(iter(reasons), "no tile with rows is behind its conflicts"))
    yield from dict.fromkeys(AllOf(tuple(_padding(each, size) for each in paddable)) for size in _PADDING_BYTES)


def _padding(tile: Buffer, size: int) -> PadRows:
    element_size = tile.size // math.prod(tile.shape)
    return PadRows(tile.span, rank=len(tile.shape), elements=max(1, size // element_size))


def _gain(before: Judged, after: Judged, diagnostic: Diagnostic) -> float:
    """Refuse a padding that costs anything else: a new finding, a GPU, or the speed of some pass."""
    known = set(map(fault_of, before.diagnostics))
    if new := [each for each in after.diagnostics if each.rule != RULE.name and fault_of(each) not in known]:
        raise Refused(f"padded, {' '.join(new[0].message.split())}")
    padded = {kernel_key(each): each for each in after.measured}
    gains: dict[object, float] = {}
    for kernel in before.measured:
        for (direction, old), (_, usage) in zip(kernel.passes(), padded[kernel_key(kernel)].passes(), strict=False):
            subject = kernel.subject(direction)
            if lost := [gpu for gpu in before.settings.targets if fit.fits(old, gpu) and not fit.fits(usage, gpu)]:
                raise Refused(f"padded, {subject} no longer fits {lost[0].name}")
            if old.banks and usage.banks:
                gain = gains[kernel_key(kernel), direction] = timing.cycles(old.banks) / timing.cycles(usage.banks)
                if gain * _MOST_LOSS < 1:
                    raise Refused(f"padded, {subject} would be slower, by the estimate")
    return gains.get((_owner(diagnostic), diagnostic.direction), 1.0)
