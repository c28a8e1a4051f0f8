"""This module reads C++ for the shared memory it takes: native snippets, and the functions that Warp emits."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from smemcheck.backends.warp.native.cpp import Declarations, arguments_at
from smemcheck.backends.warp.reach import LIBRARY_CALL
from smemcheck.ir.values import ALIGNMENT, STACK_COUNTER, aligned

ALLOCATOR = re.compile(r"tile_alloc_|tile_stack_alloc|tile_shared_storage_t")
TAKES_DYNAMIC = re.compile(ALLOCATOR.pattern + r"|\bextern\s+__shared__|\bwp_block_shared\b|\bdynamic_smem_base\b")

_EVENT = re.compile(
    r"[{}]|\b(?:"  # one test for the start of a word, since emitted code runs to megabytes
    r"(?:for|while|do|tile_stack_alloc|wp_block_shared|dynamic_smem_base)\b|extern\s+__shared__|tile_alloc_\w+"
    r"|tile_shared_storage_t\b(?!\s+tile_mem;|::init\(\)|::check\(\))|(?:adj_)?tile_i?fft\w*)"
)
_SIGNS_OF_EVENTS = ("alloc", "shared", "smem", "fft")  # without any, its blocks and loops do not matter
_OPENING = re.compile(r"\s*(?:::\s*alloc\s*\(|[<(])")
_FFT_WORKSPACE = re.compile(r"\([^;]*?\bvec2[fd],\s*(\d+)\s*,")
_DECLARATOR = r"\w+\s*(?:\[[^\]]+\]\s*)*"
_QUALIFIER = re.compile(r"\b(?:alignas|__align__)\s*\(\s*\d+\s*\)|\b(?:volatile|static)\b")


@dataclass
class Allocation:
    size: int
    position: int
    raw: bool = False  # stays until the code frees it, where a tile goes with its scope


class Problem(NamedTuple):
    position: int
    text: str


@dataclass
class Reading:
    peak: list[Allocation] = field(default_factory=list)  # what is held when the most is
    problems: list[Problem] = field(default_factory=list)


class _Block(NamedTuple):
    start: int
    is_loop: bool


class _Stack:
    """This is Warp's allocator, as the code drives it."""

    def __init__(self) -> None:
        self.reading = Reading()
        self.held: list[Allocation] = []

    def complain(self, position: int, text: str) -> None:
        self.reading.problems.append(Problem(position, text))

    def take(self, size: int, position: int, *, raw: bool = False) -> None:
        self.held.append(Allocation(aligned(size), position, raw))
        if _total(self.held) > _total(self.reading.peak):
            self.reading.peak = list(self.held)

    def free(self, size: int, position: int) -> None:
        """Free the latest raw allocation of that size, or all of them if together they have it."""
        raw = [each for each in self.held if each.raw]
        same_size = [each for each in raw if each.size == size]
        if same_size:
            self.held.remove(same_size[-1])
        elif _total(raw) == size:
            self.held = [each for each in self.held if not each.raw]
        else:
            self.complain(position, "shared memory is freed that this code did not take")

    def leave(self, block: _Block) -> None:
        self.held = [each for each in self.held if each.raw or each.position < block.start]
        if block.is_loop and any(each.position > block.start for each in self.held):
            self.complain(block.start, "a loop takes shared memory on each iteration and does not free it")

    def call(self, word: str, sizes: list[int], position: int) -> None:
        if "fft" in word:  # a workspace lasts for the one call
            self.take(sizes[0], position)
            self.held.pop()
        elif word != "tile_shared_storage_t":
            for size in sizes:
                self.take(size, position)
        elif sizes[0] > 0:
            self.take(sizes[0], position, raw=True)
        elif sizes[0] < 0:
            self.free(aligned(-sizes[0]), position)


def _total(allocations: list[Allocation]) -> int:
    return sum(each.size for each in allocations)


def read_allocations(code: str, known: Declarations) -> Reading:
    """Follow the allocator's stack through code that has no comments."""
    stack = _Stack()
    blocks: list[_Block] = []
    in_loop_header = False
    for event in _EVENT.finditer(code) if any(each in code for each in _SIGNS_OF_EVENTS) else ():
        word, position = event[0], event.start()
        if word == "{":
            blocks.append(_Block(position, is_loop=in_loop_header))
            in_loop_header = False
        elif word == "}":
            if blocks:
                stack.leave(blocks.pop())
        elif word in ("for", "while", "do"):
            in_loop_header = True
        elif (sizes := _sizes(event, known)) is not None:
            stack.call(word, sizes, position)
        else:
            stack.complain(position, f"cannot tell how much shared memory `{' '.join(word.split())}` uses")
    for allocation in stack.held:
        if allocation.raw:
            stack.complain(allocation.position, "shared memory is taken and never freed")
    return stack.reading


def _sizes(call: re.Match[str], known: Declarations) -> list[int] | None:
    """Return the bytes of each allocation that a call makes, or None if the text does not tell."""
    word, code = call[0], call.string
    opening = _OPENING.match(code, call.end())
    if opening is None:
        return None
    arguments, _ = arguments_at(code, opening.end() - 1)
    if word == "tile_alloc_empty" and len(arguments) == 4:
        return _tile_sizes(arguments, known)
    if word == "tile_stack_alloc" and len(arguments) == 2:
        dtype, capacity = arguments
        size = known.product([f"sizeof({dtype})", capacity])
        return None if size is None else [size, STACK_COUNTER]
    size = None
    if word == "tile_shared_storage_t" and len(arguments) == 1:
        size = known.value(arguments[0])
    elif word.endswith("fft"):
        size = fft_workspace(code, call.end())
    return None if size is None else [size]


def _tile_sizes(arguments: list[str], known: Declarations) -> list[int] | None:
    dtype, shape, _strides, requires_grad = arguments
    shape, has_gradient = known.expand(shape), known.value(requires_grad)
    if "tile_shape_t" not in shape or "<" not in shape or has_gradient is None:
        return None
    lengths, _ = arguments_at(shape, shape.index("<"))
    size = known.product([f"sizeof({dtype})", *lengths])
    if size is None:
        return None
    return [size, size] if has_gradient else [size]


def fft_workspace(code: str, after_name: int) -> int | None:
    """The FFT macros take their workspace size right after the element type."""
    found = _FFT_WORKSPACE.match(code, after_name)
    return int(found[1]) if found else None


def static_bound(code: str, known: Declarations) -> int | None:
    """Return at most how many static bytes a snippet declares, or None if its text does not tell."""
    if LIBRARY_CALL.search(code):
        return None
    total = 0
    for declaration in re.findall(r"\b__shared__\s([^;]*);", code):
        plain = _QUALIFIER.sub("", declaration).strip()
        parts = re.fullmatch(rf"(.+?[\s>*])({_DECLARATOR}(?:,\s*{_DECLARATOR})*)", plain, re.DOTALL)
        if parts is None:
            return None
        dtype, declarators = parts.groups()
        padding = max([ALIGNMENT, *map(int, re.findall(r"align\w*\s*\(\s*(\d+)", declaration))])
        for dimensions in re.findall(r"\w+\s*((?:\[[^\]]+\]\s*)*)", declarators):
            size = known.product([f"sizeof({dtype})", *re.findall(r"\[([^\]]+)\]", dimensions)])
            if size is None:
                return None
            total += size + padding
    return total
