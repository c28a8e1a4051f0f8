"""This module analyses kernels whose arguments have to be guessed, and tells which faults no guess explains."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.backends.protocol import Host
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.discovery.block_dims import sites_at
from smemcheck.backends.warp.discovery.probes.call_sites import call_sites
from smemcheck.backends.warp.discovery.probes.faults import (
    OTHER_BLOCK,
    OUT_OF_RANGE,
    Fault,
    fault_of,
    faults_in,
    with_only,
)
from smemcheck.backends.warp.discovery.probes.guessing import THREADS, Guess, Sizing, Variant
from smemcheck.backends.warp.discovery.probes.ragged import (
    guarded_barriers,
    may_lack_threads,
    ragged_sizes,
    with_ragged_barriers,
    with_too_few_threads,
)
from smemcheck.backends.warp.discovery.work import MOST_VARIANTS, Argument, FactoryCall, Sites, most_variants
from smemcheck.model.gpus import KNOWN
from smemcheck.model.kernel import LARGEST_BLOCK, Kernel
from smemcheck.model.refusals import refused
from smemcheck.model.source import Span
from smemcheck.support.errors import TimedOut, describe, record

GUESSED = "a guess"  # as the origin of a block_dim

_FIRST = Sizing(32, 32, hinted=True)
_IF_REFUSED = (Sizing(16, 64), Sizing(256, 256), Sizing(4, 32))
# Odd and even, small and large; below, equal to and above the block_dim.
_UNLIKE = (Sizing(8, 4), Sizing(3, 64), Sizing(16, 256), Sizing(96, 32, "float64"), Sizing(64, 64), Sizing(128, 128))
_LARGE = (Sizing(256, 256), Sizing(1024, 128), Sizing(8192, 256))
_LONGER = Sizing(48, 32)
_FEWEST_CONFIRMATIONS = 2
_MOST_APART = 3
_MOST_REPEATS = 3
_MOST_REFUSALS = 16
_LARGEST_MEMORY = max(gpu.limit for gpu in KNOWN)


class Subject(NamedTuple):
    """This is one kernel definition, and how to make it."""

    prepare: Callable[[Guess], Callable[[], WarpKernel | None]]  # takes the guess's values; the result makes the kernel
    span: Span
    sites: Sites
    calls: Sequence[FactoryCall] = ()
    length: int = 0  # of its factory, in lines
    factory: str = ""
    callers: Sequence[str] = ()  # the files that call its factory


class _Trial(NamedTuple):
    guess: Guess
    model: Kernel | None  # None if the factory or Warp refused the guess
    faults: set[Fault]
    complaint: str = ""  # Warp's


Analyze = Callable[[WarpKernel, int, Sites], Kernel]  # at a block_dim


def probe(subject: Subject, analyze: Analyze, host: Host, block_dim: int | None) -> None:
    """Add a model for each of a few variants. `block_dim` is the option's."""
    prober = _Prober(subject, analyze, host, block_dim)
    try:
        prober.run()
    except TimedOut:
        prober.refusal = "a guess timed out"
    if not prober.built:
        host.outcome.add(refused(subject.span, prober.refusal or "no guessed arguments make it"))


class _Prober:
    def __init__(self, subject: Subject, analyze: Analyze, host: Host, given: int | None) -> None:
        self._subject, self._analyze, self._host = subject, analyze, host
        self._trials: dict[str, _Trial] = {}
        self.built: list[_Trial] = []
        self._reported: set[Fault] = set()
        self._clearing: list[Sizing] = []
        self._tried_ragged: set[tuple[str, int]] = set()
        self.refusal = ""  # of the first guess that was refused
        self._block_dims = sorted({each.block_dim for each in subject.sites if each.block_dim})
        # With several, which one goes with which arguments is not known.
        agreed = {(each.is_certain and each.block_dim) or given for each in subject.sites} or {given}
        self._known = agreed.pop() if len(agreed) == 1 else None
        self._origin = "launch site" if self._block_dims else "--block-dim"

    def run(self) -> None:
        for variant in self._variants():
            for sizing in self._sizings(variant):
                if not self.built and sum(each.model is None for each in self._trials.values()) >= _MOST_REFUSALS:
                    return
                trial = self._try(variant, sizing)
                # A build is dear, and what Warp says again in the same words does not come of the sizes.
                repeats = sum(each.complaint == trial.complaint for each in self._trials.values() if each.complaint)
                repeats += _holds_at_any_size(trial, sizing)
                if repeats >= _MOST_REPEATS and not self.built:
                    return
                if repeats > 1:
                    break
                if trial.model is None:
                    continue
                if trial not in self.built:
                    self.built.append(trial)
                    self._add(trial.model, trial, variant, sizing)
                break

    def _sizings(self, variant: Variant) -> Iterator[Sizing]:
        """Each is tried only if those before it were refused."""
        first = _FIRST._replace(block_dim=next(iter(self._block_dims), _FIRST.block_dim))
        yield from (first, *_IF_REFUSED)
        sizes = self._try(variant, first).guess.sizes
        if len(sizes) > 1 and not self.built:
            yield from (Sizing(64, 32, apart=(path, 16)) for path in list(sizes)[-_MOST_APART:])

    def _variants(self) -> Iterator[Variant]:
        """Yield a few guesses, each call that needs none, and then others while none has been built."""
        calls: Sequence[FactoryCall | None] = self._subject.calls or [None]
        yield Variant(calls[0])
        most = most_variants(self._subject.length)
        for number in range(1, most):
            options = max(each.guess.most_options for each in self._trials.values())
            yield Variant(calls[number % len(calls)], offset=number, alternate=number >= max(options, 2))
        if most == MOST_VARIANTS:  # a short factory is cheap enough for every call and every value of a choice
            options = max(each.guess.most_options for each in self._trials.values())
            yield from (Variant(calls[0], offset) for offset in range(1, options if options > most else 0))
            yield from (Variant(call) for call in self._subject.calls[most:])
        else:
            yield from (Variant(call) for call in self._subject.calls[most:] if _needs_no_guess(call))
        for alternate, offset, call in itertools.product((True, False), (0, 1), [*calls, None]):
            if not self.built:
                yield Variant(call, offset, alternate)

    def _add(self, model: Kernel, trial: _Trial, variant: Variant, sizing: Sizing) -> None:
        # A kernel may be written for any block, so one that nothing gives cannot be the wrong one.
        is_block_free = not (self._known or self._block_dims or trial.guess.threads)
        faults = {each for each in trial.faults if each.kind != OTHER_BLOCK or not is_block_free}
        faults = self._at_every_size(trial, faults, variant) if faults else faults
        self._reported |= (faults := self._in_most_modes(faults, trial, variant, sizing))
        self._host.outcome.add(with_only(model, faults))
        if not (guarded := guarded_barriers(model)) <= self._tried_ragged:
            self._tried_ragged |= guarded
            self._add_ragged(model, trial.guess, variant)
        if is_block_free and may_lack_threads(model):
            self._add_longer(variant)

    def _add_longer(self, variant: Variant) -> None:
        """Add the kernel at a size that is longer than the block, if that leaves elements with no thread."""
        trial = self._try(variant, _LONGER)
        if trial.model is not None:
            short = with_too_few_threads(trial.model, _LONGER.size)
            faults = {fault_of(each, "forward") for each in short.forward.threads.other_blocks}
            if faults := self._in_most_modes(faults - self._reported, trial, variant, _LONGER):
                self._reported |= faults
                self._host.outcome.add(with_only(short, faults))

    def _in_most_modes(self, faults: set[Fault], trial: _Trial, variant: Variant, sizing: Sizing) -> set[Fault]:
        """A combination of values may be one that no caller makes. A single value is there to be used."""
        if not faults or len(trial.guess.choices) < 2:
            return faults
        flips = [self._try(variant._replace(flipped=path), sizing) for path in trial.guess.choices]
        return {each for each in faults if sum(bool(f.model) and each not in f.faults for f in flips) <= 1}

    def _add_ragged(self, model: Kernel, guess: Guess, variant: Variant) -> None:
        """Add the kernel at the first ragged sizes that its callers and its factory allow, if its threads diverge."""
        subject, block_dim = self._subject, model.block_dim or _FIRST.block_dim
        names = [
            name
            for name in guess.parameters
            if type(guess.sizes.get(name)) is int and (name not in guess.suggested or THREADS.search(name))
        ]
        if all(map(THREADS.search, names)):
            return
        launches = [each.span for each in subject.sites]
        sites = call_sites(subject.factory, guess.parameters, subject.callers, launches, self._known)
        for sizes in itertools.islice(ragged_sizes(sites, names, block_dim), _MOST_REFUSALS):
            given = {name: guess.sizes[name] for name in guess.suggested if type(guess.sizes.get(name)) is int}
            sizing = Sizing(sizes.block_dim, sizes.block_dim, given=tuple((given | sizes.arguments).items()))  # type: ignore[arg-type]
            trial = self._try(variant, sizing)
            if trial.model is not None:
                ragged = with_ragged_barriers(trial.model)
                faults = {fault_of(each, "forward") for each in ragged.forward.threads.divergent_barriers}
                if faults := self._in_most_modes(faults - self._reported, trial, variant, sizing):
                    self._reported |= faults
                    self._host.outcome.add(with_only(ragged, faults))
                return

    def _at_every_size(self, first: _Trial, faults: set[Fault], variant: Variant) -> set[Fault]:
        assert first.model is not None
        others: list[_Trial] = []
        is_too_large = False
        # The order does not change the result, and what cleared another variant most likely clears this one.
        for sizing in dict.fromkeys([*self._clearing, *self._unlike(first.guess), *_LARGE]):
            if is_too_large and sizing in _LARGE[1:]:
                break
            trial = self._try(variant, sizing)
            if trial is not first and trial not in others:
                others.append(trial)
            if trial.model is not None:
                # Sizes that do not go together often skip a line, which does not clear it. Sizes that match the
                # block_dim skip what only spare threads do, and that does clear a fault of the threads.
                skipped = _lines_reached(first.model) - _lines_reached(trial.model)
                untested = {f for f in faults if f.line in skipped and (sizing.apart or f.kind == OUT_OF_RANGE)}
                faults &= trial.faults | untested
                is_too_large = trial.model.forward.dynamic > _LARGEST_MEMORY
            if not faults:
                self._clearing = [sizing]
                break
        needed = min(_FEWEST_CONFIRMATIONS, len(others))
        return {fault for fault in faults if sum(fault in each.faults for each in others) >= needed}

    def _unlike(self, first: Guess) -> Iterator[Sizing]:
        paths = first.sizes if len(first.sizes) > 1 else ()
        yield from (Sizing(64, 64, apart=(path, 4)) for path in paths)  # equal sizes are the likeliest to be wrong
        for block_dim in self._block_dims or filter(None, [self._known]):
            yield Sizing(block_dim, block_dim)
            yield Sizing(32, block_dim, hinted=True)
        yield from _UNLIKE
        yield from (Sizing(16, 32, apart=(path, 256)) for path in paths)

    def _try(self, variant: Variant, sizing: Sizing) -> _Trial:
        """A guess that comes to the same values as an earlier one is that one."""
        sizing = sizing._replace(block_dim=self._known or sizing.block_dim)
        guess = Guess(variant, sizing, self._subject.calls)
        self._host.start_guess()
        key, model = repr((variant, sizing)), None
        try:
            make = self._subject.prepare(guess)
            threads = guess.threads if guess.threads and guess.threads <= LARGEST_BLOCK else None
            block_dim = self._known or threads or sizing.block_dim
            key = f"{guess.identity} {block_dim}"
            if key in self._trials:
                return self._trials[key]
            if (kernel := make()) is not None:
                origin = self._origin if self._known else GUESSED
                sites = sites_at(self._subject.sites, block_dim, origin)
                model = replace(self._analyze(kernel, block_dim, sites), block_dim_origin=origin, probed=True)
        except (Exception, SystemExit) as error:
            record(error)
            self.refusal = self.refusal or f"with guessed arguments, its factory raises {describe(error)}"
        if model is None:
            self._trials[key] = _Trial(guess, None, set())
        elif model.gaps and not _is_measured(model):
            complaint = f"Warp refuses it: {gap.message}" if (gap := model.gaps[0]).is_refusal else gap.message
            self.refusal = self.refusal or f"with guessed arguments, {complaint}"
            self._trials[key] = _Trial(guess, None, set(), complaint)
        else:
            self._trials[key] = _Trial(guess, model, faults_in(model))
        return self._trials[key]


def _holds_at_any_size(trial: _Trial, sizing: Sizing) -> bool:
    """Tell whether Warp refuses a guess that has no size but its block's, and does not name that."""
    has_sizes = any(type(each) is not str for each in trial.guess.sizes.values())
    return bool(trial.complaint) and not has_sizes and not re.search(rf"\b{sizing.block_dim}\b", trial.complaint)


def _is_measured(model: Kernel) -> bool:
    """Tell whether its bytes are known. Its gaps are then in what its threads do, and are no refusal of the guess."""
    return all(usage.requested is not None and usage.needed_exact for _, usage in model.passes())


def _needs_no_guess(call: FactoryCall) -> bool:
    arguments = (*call.positional, *call.keywords.values())
    return call.complete and all(each.certain and each != Argument() for each in arguments)


def _lines_reached(model: Kernel) -> set[str]:
    return {str(site.span) for _, usage in model.passes() for site in usage.accesses}
