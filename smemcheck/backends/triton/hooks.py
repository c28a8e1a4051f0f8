"""This module is where the dry run enters Triton.

Triton's own code still binds, specialises, prunes and computes grids.
"""

import collections
from collections.abc import Callable, Hashable
from typing import Any

import triton
from triton.compiler import ASTSource, make_backend
from triton.runtime.autotuner import Autotuner
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction

from smemcheck.backends.triton import tools
from smemcheck.backends.triton.answers import Answers, program_site
from smemcheck.backends.triton.arguments import fingerprint
from smemcheck.backends.triton.compiler import compile_in_full
from smemcheck.backends.triton.driver import Driver
from smemcheck.backends.triton.recorder import Recorder, Round
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Gap
from smemcheck.model.outcome import Outcome
from smemcheck.support.patching import Patches

_REMEMBERED_CALLS = 1024
_OLDEST_ARCH = 70


class Hooks:
    def __init__(self, patches: Patches, gpu: Gpu, settings: Settings, outcome: Outcome, answers: Answers) -> None:
        self._patches, self._gpu, self._outcome, self._answers = patches, gpu, outcome, answers
        self._recorder = Recorder(gpu, settings, outcome, answers)
        self._driver = Driver(gpu, answers)
        self._adopted: set[int] = set()
        self._calls: dict[Hashable, tuple[Round, dict[Any, Any]]] = {}
        self._refused: set[Gap] = set()

    def install(self) -> None:
        patches = self._patches
        for owner, name in ((JITFunction, "create_binder"), (ASTSource, "make_ir"), (triton.runtime.driver, "_active")):
            getattr(owner, name)  # a Triton without them is reported now, not as a failure of the program
        patches.callback(self._recorder.close)
        for name in ("_active", "_default"):
            patches.set(triton.runtime.driver, name, self._driver)
        patches.set(InterpretedFunction, "run", self._refusal("Triton's interpreter is on", "unset TRITON_INTERPRET"))
        if self._gpu.arch < _OLDEST_ARCH:
            refusal = self._refusal(f"Triton does not compile for {self._gpu.name}", "name a newer GPU with `--gpu`")
            patches.set(JITFunction, "run", refusal)
        else:
            patches.wrap(JITFunction, "run", self._launcher)
        patches.wrap(Autotuner, "run", self._tuner)
        for module in (triton, triton.compiler):
            patches.set(module, "compile", self._compile)
        tools.install(patches, self._gpu, self._answers)

    def _refusal(self, reason: str, remedy: str) -> Callable[..., None]:
        def run(function: Any, *_: object, **__: object) -> None:
            gap = Gap(f"`{function.fn.__name__}` was not checked: {reason}", program_site(), remedy)
            if gap not in self._refused:
                self._refused.add(gap)
                self._outcome.add(gap)

        return run

    def _compile(self, src: Any, target: Any = None, options: dict[str, Any] | None = None, **_: object) -> Any:
        own = self._driver.get_current_target()
        if isinstance(src, ASTSource) and target in (None, own):
            return self._recorder.compile(src, own, vars(make_backend(own).parse_options(dict(options or {}))))
        self._answers.note("this compile is for another GPU or from an IR file, and was not checked")
        with self._outcome.compiling():
            return compile_in_full(src, target, options)

    def _adopt(self, owner: Any, replacements: Callable[[], dict[str, Any]]) -> None:
        """Give a kernel or tuner state of the dry run's own, so that nothing of it is left for a real launch."""
        if id(owner) not in self._adopted:
            self._adopted.add(id(owner))
            before = dict(vars(owner))
            self._patches.callback(lambda: _restore(owner, before))
            vars(owner).update(replacements())

    def _launcher(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def run(function: Any, *arguments: Any, **keywords: Any) -> Any:
            self._adopt(function, lambda: {"device_caches": collections.defaultdict(function.create_binder)})
            outer, self._answers.thread.launching = self._answers.launching, True
            try:
                return original(function, *arguments, **keywords)
            finally:
                self._answers.thread.launching = outer

        return run

    def _tuner(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def run(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
            self._adopt(tuner, lambda: {"cache_results": False, "do_bench": self._try_once})
            # Any config may be the fastest, so each new set of arguments is tried with all, whatever the tuner's key.
            call = id(tuner), fingerprint(arguments), tuple(keywords), fingerprint(list(keywords.values()))
            if call not in self._calls:
                if len(self._calls) >= _REMEMBERED_CALLS:
                    self._calls.clear()
                self._calls[call] = Round(tuner.base_fn, _tuned_names(tuner)), {}
            current, tuner.cache = self._calls[call]
            with self._recorder.tuning(current):
                return original(tuner, *arguments, **keywords)

        return run

    def _try_once(self, launch: Callable[[], None], **_: object) -> list[float]:
        """Stand in for the benchmark: the first config that fits wins."""
        current: Round = self._answers.thread.round
        current.is_trying = True
        try:
            launch()
        finally:
            current.is_trying = False
        return [1.0 if current.usable else float("inf")] * 3


def _tuned_names(tuner: Any) -> tuple[str, ...]:
    names = (name for config in tuner.configs for name in config.kwargs)
    return tuple(dict.fromkeys((*names, "num_warps", "num_stages", "num_ctas", "maxnreg")))


def _restore(owner: Any, before: dict[str, Any]) -> None:
    vars(owner).clear()
    vars(owner).update(before)
