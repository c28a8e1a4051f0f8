"""This module reads what a program's own C++ takes: its native snippets, its preamble and its external builtins."""

import functools
from collections.abc import Iterable

from smemcheck.analysis.sizes.frames import FrameNode, NativeMemory
from smemcheck.backends.warp.cuda_source import Snippet
from smemcheck.backends.warp.native.allocations import ALLOCATOR, TAKES_DYNAMIC, Problem, read_allocations, static_bound
from smemcheck.backends.warp.native.cpp import code_only
from smemcheck.backends.warp.native.emitted import Emitted
from smemcheck.backends.warp.native.headers import included_code
from smemcheck.backends.warp.native.preprocessor import device_code
from smemcheck.backends.warp.snippet_lines import span_of_row
from smemcheck.ir.program import PREFIXES, Build, Function, Variant
from smemcheck.model.frames import Buffer
from smemcheck.model.kernel import Gap
from smemcheck.model.source import Span

_SNIPPET_ADVICE = "give the snippet a shared tile as an argument, or allocate a constant size and free it"
_BUILTIN_ADVICE = "pass it a shared tile through a `wp.func_native`, or use a `__shared__` array of constant size"


class OwnCode:
    def __init__(self, build: Build, emitted: Emitted) -> None:
        self._build, self._emitted = build, emitted

    def snippets(self) -> dict[tuple[Function, Variant], NativeMemory]:
        return {
            (function, variant): self._read(function, snippet)
            for function in self._build.functions
            for variant, snippet in (function.native.snippets.items() if function.native else ())
        }

    def add_external_builtins(self, nodes: Iterable[FrameNode]) -> None:
        """Their C++ is somewhere in the module's preamble, and may call any other part of it."""
        for native_name, name in self._build.external_builtins.items():
            for node in nodes:
                callers = [] if node.function.native else self._emitted.functions(node.symbol)
                if not any(each.mentions(native_name) for each in callers):
                    continue
                code = f"{native_name}\n{self._preamble}"
                # A template's variables exist once for each instantiation, so any at all take a compile.
                node.static[native_name] = 0 if static_bound(code, self._emitted.declarations) == 0 else None
                if TAKES_DYNAMIC.search(code):
                    call = next((each for each in node.function.operations if each.name == name), node.function)
                    problem = "can take shared memory that Warp does not request"
                    message = f"the C++ behind the external builtin `{name}` {problem}"
                    node.gaps.append(Gap(message, call.span, _BUILTIN_ADVICE))

    @functools.cached_property
    def _preamble(self) -> str:
        return f"{code_only(self._build.preamble)}\n{self._headers_of(self._build.preamble)}"

    def _headers_of(self, text: str) -> str:
        return included_code(text, self._build.compile_options["extra_include_dirs"])

    def _read(self, function: Function, snippet: str) -> NativeMemory:
        code, undecided = device_code(snippet)
        known = self._emitted.declarations.with_definitions(code)
        reading = read_allocations(code, known)
        name, problems = function.name, list(reading.problems)
        if ALLOCATOR.search(undecided):
            problems.append(Problem(0, "it allocates under an `#if` that depends on the build"))
        if code and TAKES_DYNAMIC.search(self._preamble):
            problems.append(Problem(0, "the module's preamble uses Warp's allocator"))
        if TAKES_DYNAMIC.search(self._headers_of(snippet)):
            problems.append(Problem(0, "a header that it includes uses Warp's allocator"))
        span_at = functools.partial(_snippet_span, function, snippet)
        named = self._emitted.names_in(code)  # a snippet can call any of the module's helpers by its C++ name
        others = [each for each in self._build.functions if each is not function] if named else []
        return NativeMemory(
            buffers=[Buffer(f"{name}'s scratch", "native", each.size, span_at(each.position)) for each in reading.peak],
            gaps=[
                Gap(
                    f"in the native snippet of `{name}`, {text}", span_at(at), _SNIPPET_ADVICE, yields_to_execution=True
                )
                for at, text in problems
            ],
            static=None if self._build.preamble else static_bound(code, known),
            calls=[
                (each, variant) for each in others for variant in PREFIXES if PREFIXES[variant] + each.symbol in named
            ],
        )


def _snippet_span(function: Function, snippet: str, position: int) -> Span:
    return span_of_row(Snippet(snippet, function.span), snippet.count("\n", 0, position)) if position else function.span
