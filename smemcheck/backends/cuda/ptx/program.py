"""This module holds a PTX module's call graph, and parses its functions on first use."""

import re
from functools import cached_property
from typing import NamedTuple

from smemcheck.backends.cuda.ptx.body import read_body
from smemcheck.backends.cuda.ptx.declarations import Variable
from smemcheck.backends.cuda.ptx.flow import Flow
from smemcheck.backends.cuda.ptx.module import Function, Module
from smemcheck.support.call_graph import CallGraph

_CALL = re.compile(r"call(?:\.uni)?\s*(?:\([^)]*\)\s*,|\s)\s*([\w$%]+)")
_ADDRESS_TAKEN = re.compile(r"mov\.[ub]64\s+[\w$%]+\s*,\s*([A-Za-z_$][\w$]*)")
_TENSOR_INSTRUCTION = re.compile(r"\.tensor\b|prefetch[\w.:]*\.tensormap")
# The driver supplies these. They use no shared memory and no tensor map.
_RUNTIME = re.compile(r"vprintf|malloc|free|__assertfail|_*cuda[A-Z_].*|__cxa_\w+|__nv_\w+")


class Reach(NamedTuple):
    """This is what a function may run."""

    functions: list[Function]  # itself first
    shared: set[str]  # the names of the module's shared variables that it uses
    unseen: list[str]  # functions whose code is in another file
    has_indirect_calls: bool
    reads_tensor_maps: bool


class Program:
    def __init__(self, module: Module) -> None:
        self.module = module
        self._flows: dict[Function, Flow] = {}
        self._rank = {name: index for index, name in enumerate(module.shared)}
        self._shared: dict[Function, set[str]] = {}
        self._reaches: dict[Function, Reach] = {}

    def flow(self, function: Function) -> Flow:
        if function not in self._flows:
            self._flows[function] = Flow(read_body(function))
        return self._flows[function]

    def forget(self, kernel: Function) -> None:
        """Free what was parsed of a kernel, which no other function calls."""
        self._flows.pop(kernel, None)

    def is_unseen(self, name: str) -> bool:
        return name in self.module.external and not _RUNTIME.fullmatch(name)

    @cached_property
    def pointed_to(self) -> list[Function]:
        """Return the functions that a call through a pointer may reach."""
        names = set().union(*self.module.tables.values())
        for function in self.module.functions.values():
            names.update(_ADDRESS_TAKEN.findall(function.text))
        return [each for name, each in self.module.functions.items() if name in names and not each.is_kernel]

    def in_file_order(self, shared: set[str]) -> list[Variable]:
        return [self.module.shared[name] for name in sorted(shared, key=self._rank.__getitem__)]

    def _shared_used_by(self, function: Function) -> set[str]:
        if function not in self._shared:
            self._shared[function] = function.mentions(self.module.shared)
        return self._shared[function]

    @cached_property
    def _called_names(self) -> dict[Function, list[str]]:
        return {each: list(dict.fromkeys(_CALL.findall(each.text))) for each in self.module.functions.values()}

    @cached_property
    def _call_graph(self) -> CallGraph[Function]:
        named = self._called_names.items()
        return CallGraph({caller: [each for name in names for each in self._targets(name)] for caller, names in named})

    def _targets(self, name: str) -> list[Function]:
        if name in self.module.functions:
            return [self.module.functions[name]]
        return self.pointed_to if self._is_pointer(name) else []

    def _is_pointer(self, name: str) -> bool:
        return name not in self.module.functions and name not in self.module.external

    def reach(self, root: Function) -> Reach:
        if root not in self._reaches:
            functions = self._call_graph.reachable(root)
            names = dict.fromkeys(name for each in functions for name in self._called_names[each])
            self._reaches[root] = Reach(
                functions,
                shared=set().union(*map(self._shared_used_by, functions)),
                unseen=list(filter(self.is_unseen, names)),
                has_indirect_calls=any(map(self._is_pointer, names)),
                reads_tensor_maps=any(
                    ".tensor" in each.text and _TENSOR_INSTRUCTION.search(each.text) for each in functions
                ),
            )
        return self._reaches[root]
