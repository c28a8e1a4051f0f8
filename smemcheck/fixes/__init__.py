"""This package turns the remedies that rules choose into edits of the user's source."""

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from smemcheck.fixes import barriers, calls, copies, definitions, hoisting, padding, savings, scatters
from smemcheck.fixes.draft import Draft
from smemcheck.fixes.source import Source, Unfixable
from smemcheck.model import remedies
from smemcheck.model.diagnostics import Diagnostic, Fix
from smemcheck.model.remedies import Remedy
from smemcheck.model.variables import Variables
from smemcheck.support import overlay
from smemcheck.support.errors import InternalError
from smemcheck.support.paths import is_installed

AUTHORS_CALL = "only the author can decide "


class Proposal(NamedTuple):
    remedy: Remedy
    fix: Fix
    doubts: tuple[str, ...]  # why it is unsafe
    helpers: frozenset[tuple[str, str]]  # those that it changes, by file and name
    variables: tuple[Variables, ...]


class Proposer:
    """It reads and parses each file once, for all the findings of a run."""

    def __init__(self) -> None:
        self._sources: dict[str, Source] = {}
        self._outcomes: dict[tuple[Remedy, tuple[Variables, ...]], Proposal | Unfixable] = {}

    def read(self, file: str) -> Source:
        if file not in self._sources:
            if not file.endswith(".py"):
                raise Unfixable("it is not in a .py file")
            if is_installed(file) or is_installed(os.path.realpath(file)):
                raise Unfixable("it is in an installed package")
            try:
                with overlay.open_binary(file) as stream:
                    self._sources[file] = Source.decoded(file, stream.read())
            except OSError as error:
                raise Unfixable(f"the file cannot be read: {error.strerror}") from None
        return self._sources[file]

    def outcomes(self, diagnostic: Diagnostic) -> Iterator[Proposal | Unfixable]:
        """Yield, for each of its remedies, the edits or why there are none."""
        variables = diagnostic.kernel.forward.variables if diagnostic.kernel else ()
        for remedy in diagnostic.remedies:
            if (remedy, variables) not in self._outcomes:  # each GPU, pass and instance may ask for the same
                self._outcomes[remedy, variables] = self._outcome(remedy, variables)
            yield self._outcomes[remedy, variables]

    def _outcome(self, remedy: Remedy, variables: tuple[Variables, ...]) -> Proposal | Unfixable:
        draft = Draft(self.read)
        try:
            apply(draft, remedy, variables)
            fix = draft.fix()
        except Unfixable as refusal:
            return refusal
        except Exception as error:  # the finding matters more than its fix
            return Unfixable(InternalError(error))
        return Proposal(remedy, fix, draft.doubts, draft.helpers, variables) if fix.edits else Unfixable()

    def best(self, diagnostic: Diagnostic) -> Fix | None:
        """Return the first safe one, which is what `--fix` tries, or else the first."""
        found = [each.fix for each in self.outcomes(diagnostic) if isinstance(each, Proposal)]
        return min(found, key=lambda each: not each.safe, default=None)


def apply(draft: Draft, remedy: Remedy, variables: tuple[Variables, ...]) -> None:
    """It may raise `Unfixable`, and then leaves the draft half changed."""
    draft.variables = variables
    _APPLIERS[type(remedy)](draft, remedy)


def _apply_all(draft: Draft, remedy: remedies.AllOf) -> None:
    for part in remedy.parts:
        apply(draft, part, draft.variables)


def _refuse(draft: Draft, remedy: remedies.AuthorsChoice) -> None:
    raise Unfixable(AUTHORS_CALL + remedy.question)


_APPLIERS: dict[type, Callable[[Draft, Any], None]] = {
    remedies.AllOf: _apply_all,
    remedies.AuthorsChoice: _refuse,
    remedies.Barrier: barriers.barrier,
    remedies.DenseArguments: copies.dense_arguments,
    remedies.DenseCopy: copies.dense_copy,
    remedies.DisableBackward: definitions.disable_backward,
    remedies.DropArgument: calls.drop_argument,
    remedies.EnlargeStack: calls.enlarge_stack,
    remedies.Hoist: hoisting.hoist,
    remedies.MaskedWrite: scatters.masked_write,
    remedies.OneThreadAdds: barriers.one_thread_adds,
    remedies.PadRows: padding.pad_rows,
    remedies.ReadBeforeWrite: barriers.read_before_write,
    remedies.ReadEverywhere: hoisting.read_everywhere,
    remedies.Reserve: definitions.reserve,
    remedies.ReturnCopy: copies.return_copy,
    remedies.ReuseStack: calls.reuse_stack,
    remedies.Shrink: savings.shrink,
    remedies.SingleUpdate: barriers.single_update,
    remedies.Unguard: hoisting.unguard,
    remedies.UpdateInPlace: copies.update_in_place,
    remedies.WrapIndex: calls.wrap_index,
    remedies.ZeroFill: calls.zero_fill,
}
