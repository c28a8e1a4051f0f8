"""Reading C++ for the shared memory it takes: native snippets, and the functions that Warp emits."""

import re
from dataclasses import dataclass, field

from smemcheck.backends.warp.cpp import Scope, arguments_at, code_only
from smemcheck.backends.warp.ir import aligned

_EVENT = re.compile(
    r"[{}]|\b(?:for|while|do)\b|\bextern\s+__shared__|\btile_alloc_\w+|\btile_stack_alloc\b|\bwp_block_shared\b"
    r"|\btile_shared_storage_t\b(?!\s+tile_mem;|::init\(\)|::check\(\))|\b(?:adj_)?tile_i?fft\w*|\bdynamic_smem_base\b"
)
ALLOCATOR = re.compile(r"tile_alloc_|tile_stack_alloc|tile_shared_storage_t")
_DECLARATOR = r"\w+\s*(?:\[[^\]]+\]\s*)*"
_STATIC_LIBRARY_CALL = re.compile(
    r"\b(?:tile_(?:sort|scan|reduce|sum|min|max|arg|dot|chol|lu\b|ldlt|lower|upper|from_thread|extract)\w*"
    r"|(?:tile_)?(?:bvh|mesh)_query\w*|\w*(?:radix|bitonic)_sort\w*|print\s*\()|#\s*include"
)


@dataclass
class Allocation:
    size: int
    position: int
    raw: bool = False  # stays until the code frees it, where a tile goes with its scope


@dataclass
class Reading:
    peak: list[Allocation] = field(default_factory=list)  # what is held when the most is
    problems: list[tuple[int, str]] = field(default_factory=list)  # by position


def device_code(snippet: str) -> tuple[str, bool]:
    """The snippet as CUDA compiles it, and whether an `#if` that we cannot decide surrounds an allocation."""
    lines, undecided = [], False
    branches: list[tuple[bool | None, bool | None]] = []  # this branch is taken; an earlier one was
    for line in code_only(snippet).split("\n"):
        directive = re.match(r"\s*#\s*(ifdef|ifndef|if|elif|else|endif)\b(.*)", line)
        if directive and directive[1].startswith("if"):
            branches.append((_condition(directive[1], directive[2]), False))
        elif directive and branches:
            taken, before = branches.pop()
            before = True if True in (taken, before) else None if None in (taken, before) else False
            here = True if directive[1] == "else" else _condition("if", directive[2])
            if directive[1] != "endif":
                branches.append((False if before or here is False else None if before is None else here, before))
        live = not directive and all(taken is not False for taken, _ in branches)
        undecided |= live and any(taken is None for taken, _ in branches) and bool(ALLOCATOR.search(line))
        lines.append(line if live else " " * len(line))
    return "\n".join(lines), undecided


def _condition(directive: str, text: str) -> bool | None:
    text = re.sub(r"[\s()]", "", text)
    text = {"ifdef": f"defined{text}", "ifndef": f"!defined{text}"}.get(directive, text)
    known = {"0": False, "1": True, "__CUDA_ARCH__": True, "defined__CUDA_ARCH__": True, "defined__CUDACC__": True}
    value = known.get(text.removeprefix("!"))
    return value if value is None else value != text.startswith("!")


def read_allocations(code: str, scope: Scope) -> Reading:
    """Follow the allocator's stack through code that has no comments."""
    reading = Reading()
    held: list[Allocation] = []
    blocks: list[tuple[int, bool]] = []  # where each open brace is, and whether it is a loop's
    in_loop_header = False

    def take(*sizes: int, position: int, raw: bool = False) -> None:
        held.extend(Allocation(aligned(size), position, raw) for size in sizes)
        if sum(each.size for each in held) > sum(each.size for each in reading.peak):
            reading.peak = list(held)

    for event in _EVENT.finditer(code):
        word, position = event[0], event.start()
        if word == "{":
            blocks.append((position, in_loop_header))
            in_loop_header = False
        elif word == "}":
            start, is_loop = blocks.pop() if blocks else (len(code), False)
            held = [each for each in held if each.raw or each.position < start]
            if is_loop and any(each.position > start for each in held):
                reading.problems.append((start, "a loop takes shared memory on each turn and does not free it"))
        elif word in ("for", "while", "do"):
            in_loop_header = True
        elif (sizes := _sizes(word, code, event.end(), scope)) is None:
            reading.problems.append((position, f"cannot tell how much shared memory `{' '.join(word.split())}` uses"))
        elif "fft" in word:
            take(*sizes, position=position)
            held.pop()
        elif word != "tile_shared_storage_t":
            take(*sizes, position=position)
        elif sizes[0] > 0:
            take(*sizes, position=position, raw=True)
        elif sizes[0] < 0:
            _free(held, aligned(-sizes[0]), reading, position)
    reading.problems += [(each.position, "shared memory is taken and never freed") for each in held if each.raw]
    return reading


def _free(held: list[Allocation], size: int, reading: Reading, position: int) -> None:
    raw = [each for each in held if each.raw]
    match = next((each for each in reversed(raw) if each.size == size), None)
    for freed in [match] if match else raw if sum(each.size for each in raw) == size else []:
        held.remove(freed)
        size -= freed.size
    if size:
        reading.problems.append((position, "shared memory is freed that this code did not take"))


def _sizes(word: str, code: str, after: int, scope: Scope) -> list[int] | None:
    opening = re.compile(r"\s*(?:::\s*alloc\s*\(|[<(])").match(code, after)
    if opening is None:
        return None
    arguments = arguments_at(code, opening.end() - 1)[0]
    sizes: list[int | None] = [None]
    if word == "tile_shared_storage_t" and len(arguments) == 1:
        sizes = [scope.value(arguments[0])]
    elif word.endswith("fft"):
        sizes = [fft_workspace(code, after)]
    elif word == "tile_stack_alloc" and len(arguments) == 2:
        sizes = [scope.product([f"sizeof({arguments[0]})", arguments[1]]), 4]
    elif word == "tile_alloc_empty" and len(arguments) == 4:
        shape, gradient = scope.expand(arguments[1]), scope.value(arguments[3])
        if "tile_shape_t" in shape and "<" in shape and gradient is not None:
            size = scope.product([f"sizeof({arguments[0]})", *arguments_at(shape, shape.index("<"))[0]])
            sizes = [size] * (2 if gradient else 1)
    return None if None in sizes else [size for size in sizes if size is not None]


def fft_workspace(code: str, after_name: int) -> int | None:
    """The FFT macros take their workspace size right after the element type."""
    found = re.compile(r"\([^;]*?\bvec2[fd],\s*(\d+)\s*,").match(code, after_name)
    return int(found[1]) if found else None


def may_use_shared(snippet: str) -> bool:
    """Also by calling one of the module's helpers, whose C++ names end in a number."""
    code = device_code(snippet)[0]
    return bool(re.search(r"__shared__|tile|smem|\w_\d+\s*\(", code) or _STATIC_LIBRARY_CALL.search(code))


def static_bound(code: str, scope: Scope) -> int | None:
    """At most how many static bytes a snippet declares, or None if its text does not tell."""
    if _STATIC_LIBRARY_CALL.search(code):
        return None
    total = 0
    for declaration in re.findall(r"\b__shared__\s([^;]*);", code):
        plain = re.sub(r"\b(?:alignas|__align__)\s*\(\s*\d+\s*\)|\b(?:volatile|static)\b", "", declaration).strip()
        parts = re.fullmatch(rf"(.+?[\s>*])({_DECLARATOR}(?:,\s*{_DECLARATOR})*)", plain, re.DOTALL)
        if parts is None:
            return None
        for dimensions in re.findall(r"\w+\s*((?:\[[^\]]+\]\s*)*)", parts[2]):
            size = scope.product([f"sizeof({parts[1]})", *re.findall(r"\[([^\]]+)\]", dimensions)])
            if size is None:
                return None
            total += size + max([16, *map(int, re.findall(r"align\w*\s*\(\s*(\d+)", declaration))])
    return total
