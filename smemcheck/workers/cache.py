"""This module is the result cache. An entry holds while each question that its job asked has the same answer.

It also holds, at its new lines, after an edit to comments, or to device functions that the job did not read.
"""

import contextlib
import functools
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from smemcheck.backends import registry
from smemcheck.backends.protocol import Job, Replay
from smemcheck.model.kernel import Gap
from smemcheck.model.outcome import AnyKernel, Outcome
from smemcheck.model.source import Label, Span
from smemcheck.support import overlay
from smemcheck.support.files import digest
from smemcheck.support.fingerprints import own_version
from smemcheck.support.store import cache_read, cache_write
from smemcheck.workers import environment, questions
from smemcheck.workers.messages import Done, Inputs, Setup
from smemcheck.workers.questions import Question

if TYPE_CHECKING:
    from smemcheck.workers.edits import Edit

# Python, the dynamic linker, git and the toolchains read theirs in native code, where nobody sees it.
_ALWAYS_READ = ("PYTHON", "LD_", "DYLD_", "WARP_", "CUDA_", "TRITON_", "GIT_DIR", "GIT_WORK_TREE")


class Entry(Struct):
    done: Done
    environment: str  # a digest, since a value may be a secret
    kernels: list[AnyKernel]
    gaps: list[Gap]
    notes: list[Label]
    places: tuple[Span, ...] = ()  # those that its job names, which its key leaves out

    def outcome(self) -> Outcome:
        outcome = Outcome()
        outcome.kernels, outcome.gaps, outcome.notes = list(self.kernels), list(self.gaps), list(self.notes)
        return outcome


class Found(NamedTuple):
    entry: Entry
    outdated: Sequence[Replay] = ()  # launches of edited kernels. The entry lacks them until they are analysed again
    was_moved: bool = False  # over an edit, so it is worth storing anew


class ResultCache:
    def __init__(self, setup: Setup) -> None:
        self._answer, self._edit = functools.cache(_answer), functools.cache(_edit_of)
        self._changes = functools.cache(self._changes_in)
        self._kept: set[object] = set()
        self._environment = environment.inherited()
        self._whole_environment = digest(repr(sorted(self._environment.items())))
        self._always_read = [name for name in self._environment if name.startswith(_ALWAYS_READ)]
        toolchains = [backend.installed_version() for backend in registry.BACKENDS]
        self._setup = digest(own_version(), *toolchains, sys.executable, os.getcwd(), _text_of(setup))

    def load(self, job: Job) -> Found | None:
        key, places = self._key(job)
        for slot in (key, self._in_this_environment(key)):
            if (stored := cache_read("results", slot)) is not None:
                entry = msgspec.msgpack.decode(stored, type=Entry)
                if found := self._brought_up_to_date(entry, places):
                    return found
        return None

    def store(self, job: Job, done: Done, outcome: Outcome) -> None:
        if (inputs := done.inputs) is not None:
            key, places = self._key(job)
            entry = Entry(done, self._environment_for(inputs), outcome.kernels, outcome.gaps, outcome.notes, places)
            slot = self._in_this_environment(key) if inputs.whole_environment else key
            cache_write("results", slot, msgspec.msgpack.encode(entry))
            for packed in set(inputs.files) - self._kept:
                self._keep_sources(packed)

    def _key(self, job: Job) -> tuple[str, tuple[Span, ...]]:
        anywhere, places = job.without_places()
        return digest(self._setup, _text_of(anywhere)), places

    def _in_this_environment(self, key: str) -> str:
        """Key it by the environment, so that the shell, the hook and the editor do not replace each other's results."""
        return digest(key, self._whole_environment)

    def _brought_up_to_date(self, entry: Entry, places: tuple[Span, ...]) -> Found | None:
        inputs = entry.done.inputs
        assert inputs is not None
        if entry.environment != self._environment_for(inputs):
            return None
        changed = {question: old for packed in inputs.files for question, old in self._changes(packed).items()}
        if not changed and entry.places == places:
            return Found(entry)
        if any(kind != "source" or self._answer((kind, path)) == "edited" for kind, path in changed):
            return None
        edits = {}
        for question, old in changed.items():
            if (edit := self._edit(question[1], old, self._answer(question))) is None:
                return None
            edits[os.path.realpath(question[1])] = edit
        return self._carried_over(entry, edits, places)

    def _carried_over(self, entry: Entry, edits: "dict[str, Edit]", places: tuple[Span, ...]) -> Found | None:
        from smemcheck.model.relocation import Lost
        from smemcheck.workers.moves import Moves

        inputs, moves = entry.done.inputs, Moves(edits, checks_others=bool(places))
        assert inputs is not None
        if moves.touch(inputs.bodies):
            return None
        replays = msgspec.msgpack.decode(inputs.replays, type=list[Replay])
        edited = {each.definition for each in replays if moves.touch(each.bodies)}
        if any(each.definition in edited and not each.recipe for each in replays):
            return None
        kernels = [each for each in entry.kernels if each.span not in edited]
        with contextlib.suppress(Lost):
            own = [each for each in entry.places if not each.text]  # the others are in files that it need not read
            if moves.facts(own) != [each for each in places if not each.text]:
                return None
            kept, outdated = list[Replay](), list[Replay]()
            for replay in replays:
                moved = replace(moves.facts(replace(replay, bodies=())), bodies=moves.bodies(replay.bodies))
                (outdated if replay.definition in edited else kept).append(moved)
            files = tuple(map(self._with_new_answers, inputs.files))
            bodies, packed = moves.bodies(inputs.bodies), msgspec.msgpack.encode(kept)
            inputs = replace(inputs, files=files, bodies=bodies, replays=packed)
            done = replace(entry.done, inputs=inputs, diverted=moves.facts(entry.done.diverted))
            kernels, gaps, notes = moves.facts((kernels, entry.gaps, entry.notes))
            return Found(Entry(done, entry.environment, kernels, gaps, notes, places), outdated, was_moved=True)
        return None

    def _changes_in(self, packed: bytes) -> dict[Question, str]:
        """Return the questions that now have another answer, each with its old one."""
        return {question: old for question, old in questions.unpack(packed).items() if self._answer(question) != old}

    def _with_new_answers(self, packed: bytes) -> bytes:
        if not (changed := self._changes(packed)):
            return packed
        return questions.pack(questions.unpack(packed) | {question: self._answer(question) for question in changed})

    def _keep_sources(self, packed: bytes) -> None:
        """Keep the last version of each source, for a later one to be compared with."""
        self._kept.add(packed)
        for (kind, path), answer in questions.unpack(packed).items():
            if kind == "source" and answer.startswith("=") and (path, answer) not in self._kept:
                self._kept.add((path, answer))
                if _stored_text(path, answer) is None and (text := _current_text(path, answer)) is not None:
                    cache_write("sources", digest("text", path), text)

    def _environment_for(self, inputs: Inputs) -> str:
        if inputs.whole_environment:
            return self._whole_environment
        names = {*self._always_read, *map(_variable_name, inputs.variables)}
        return digest(repr(sorted(pair for pair in self._environment.items() if pair[0] in names)))


def completed(found: Found, done: Done, outcome: Outcome) -> tuple[Outcome, Done] | None:
    """Add the result of a job that analysed the outdated launches again. Return None if it could not."""
    old, new = found.entry.done.inputs, done.inputs
    if old is None or new is None or outcome.gaps or done.refusal:
        return None
    definitions = {each.definition for each in found.outdated}
    kept, added = (msgspec.msgpack.decode(each.replays, type=list[Replay]) for each in (old, new))
    inputs = Inputs(
        files=tuple(dict.fromkeys([*old.files, *new.files])),
        variables=tuple({*old.variables, *new.variables}),
        whole_environment=old.whole_environment or new.whole_environment,
        bodies=tuple({*old.bodies, *new.bodies}),
        replays=msgspec.msgpack.encode([*kept, *{each: None for each in added if each.definition in definitions}]),
    )
    whole = found.entry.outcome()
    whole.kernels += [each for each in outcome.kernels if each.span in definitions]
    return whole, replace(found.entry.done, inputs=inputs)


def _text_of(part: Struct) -> str:
    return repr(msgspec.to_builtins(part))


def _answer(question: Question) -> str:
    edited = overlay.edited()
    return "edited" if edited and os.path.realpath(question[1]) in edited else questions.answer(question)


def _edit_of(path: str, old_answer: str, new_answer: str) -> "Edit | None":
    from smemcheck.workers.edits import edit_between

    old, new = _stored_text(path, old_answer), _current_text(path, new_answer)
    return None if old is None or new is None else edit_between(old, new)


def _stored_text(path: str, answer: str) -> bytes | None:
    text = cache_read("sources", digest("text", path))
    return text if text is not None and f"={digest(text)}" == answer else None


def _current_text(path: str, answer: str) -> bytes | None:
    with contextlib.suppress(OSError), open(path, "rb") as stream:
        text = stream.read()
        return text if f"={digest(text)}" == answer else None
    return None


def _variable_name(asked: bytes) -> str:
    return os.fsdecode(asked).upper() if os.name == "nt" else os.fsdecode(asked)
