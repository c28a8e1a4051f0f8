"""This module is the result cache. An entry holds while each question that its job asked has the same answer."""

import os
import sys

import msgspec
from msgspec import Struct

from smemcheck.backends import registry
from smemcheck.model.kernel import Gap
from smemcheck.model.outcome import AnyKernel, Outcome
from smemcheck.model.source import Label
from smemcheck.support import overlay
from smemcheck.support.files import digest
from smemcheck.support.fingerprints import own_version
from smemcheck.support.store import cache_read, cache_write
from smemcheck.workers import environment, questions
from smemcheck.workers.messages import Done, Inputs
from smemcheck.workers.questions import Question

# Python, the dynamic linker and the toolchains read theirs in native code, where nobody sees it.
_ALWAYS_READ = ("PYTHON", "LD_", "DYLD_", "WARP_", "CUDA_", "TRITON_")


class Entry(Struct):
    done: Done
    environment: str  # a digest, since a value may be a secret
    kernels: list[AnyKernel]
    gaps: list[Gap]
    notes: list[Label]


class ResultCache:
    def __init__(self) -> None:
        self._answers: dict[Question, str] = {}
        self._holding: dict[bytes, bool] = {}
        self._environment = environment.inherited()
        self._whole_environment = digest(repr(sorted(self._environment.items())))
        self._always_read = [name for name in self._environment if name.startswith(_ALWAYS_READ)]
        toolchains = [backend.installed_version() for backend in registry.BACKENDS]
        self._installation = digest(own_version(), *toolchains, sys.executable, os.getcwd())

    def key(self, *parts: Struct) -> str:
        return digest(self._installation, repr(msgspec.to_builtins(parts)))

    def load(self, key: str) -> Entry | None:
        for place in (key, self._in_this_environment(key)):
            if (stored := cache_read("results", place)) is not None:
                entry = msgspec.msgpack.decode(stored, type=Entry)
                if self._is_current(entry):
                    return entry
        return None

    def store(self, key: str, done: Done, outcome: Outcome) -> None:
        if done.inputs is not None:
            entry = Entry(done, self._environment_for(done.inputs), outcome.kernels, outcome.gaps, outcome.notes)
            place = self._in_this_environment(key) if done.inputs.whole_environment else key
            cache_write("results", place, msgspec.msgpack.encode(entry))

    def _in_this_environment(self, key: str) -> str:
        """Key it by the environment, so that the shell, the hook and the editor do not replace each other's results."""
        return digest(key, self._whole_environment)

    def _is_current(self, entry: Entry) -> bool:
        inputs = entry.done.inputs
        assert inputs is not None
        return entry.environment == self._environment_for(inputs) and all(map(self._holds, inputs.files))

    def _holds(self, packed: bytes) -> bool:
        if packed not in self._holding:
            answers = questions.unpack(packed)
            self._holding[packed] = all(self._answer(question) == known for question, known in answers.items())
        return self._holding[packed]

    def _answer(self, question: Question) -> str:
        if question not in self._answers:
            edited = overlay.edited()
            is_edited = edited and os.path.realpath(question[1]) in edited
            self._answers[question] = "edited" if is_edited else questions.answer(question)
        return self._answers[question]

    def _environment_for(self, inputs: Inputs) -> str:
        if inputs.whole_environment:
            return self._whole_environment
        names = {*self._always_read, *map(_variable_name, inputs.variables)}
        return digest(repr(sorted(pair for pair in self._environment.items() if pair[0] in names)))


def _variable_name(asked: bytes) -> str:
    return os.fsdecode(asked).upper() if os.name == "nt" else os.fsdecode(asked)
