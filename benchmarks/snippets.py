"""Counts the cooperating native snippets of a project that are lowered in full, with nothing left unknown.

usage: python benchmarks/snippets.py [PACKAGE...]

The default is newton, mujoco_warp and warp. A snippet that a factory makes is made with guessed arguments, and each
definition counts once. It cooperates if it has shared memory, a tile, a barrier or a warp collective.
"""

import contextlib
import gc
import importlib
import inspect
import sys
import time
from pathlib import Path

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.frontend import native_functions
from smemcheck.backends.warp.adapter.spans import definition_span
from smemcheck.backends.warp.discovery.probes.guessing import Guess, Sizing, Variant
from smemcheck.backends.warp.native.macros import Target
from smemcheck.backends.warp.reach import text_cooperates
from smemcheck.ir import native
from smemcheck.ir import program as ir
from smemcheck.ir.values import SCALAR_TYPES, TileType, Value

SIZINGS = (Sizing(32, 32, hinted=True), Sizing(4, 32), Sizing(16, 64))


def make_all(package, kept):
    """Import each module that has a snippet, and call its factories. Return how many snippets it defines."""
    home, count = Path(importlib.import_module(package).__file__).parent, 0
    for path in sorted(home.rglob("*.py")):
        if "@wp.func_native" not in (text := path.read_text()) or path.name in ("codegen.py", "context.py"):
            continue
        count += text.count("@wp.func_native")
        with contextlib.suppress(Exception):
            module = importlib.import_module(".".join(path.relative_to(home.parent).with_suffix("").parts))
            for name, factory in list(vars(module).items()):
                factory = inspect.unwrap(factory) if hasattr(factory, "cache_info") else factory
                is_own = inspect.isfunction(factory) and factory.__module__ == module.__name__
                if is_own and not name.startswith("test_") and "func_native" in inspect.getsource(factory):
                    call(factory, kept)
    return count


def call(factory, kept):
    for offset in (0, 1):
        for sizing in SIZINGS:
            with contextlib.suppress(Exception):
                guessed = Guess(Variant(None, offset), sizing).arguments_for(factory)
                kept.append(factory(**guessed))
                break


def value_of(argument):
    kind = internals.codegen.strip_reference(argument.type)
    return Value(
        argument.label,
        SCALAR_TYPES.get(getattr(kind, "__name__", "")),
        tile=TileType("float32", 4, (8, 8), (8, 1), True, True) if isinstance(kind, internals.Tile) else None,
        array_rank=getattr(kind, "ndim", 1) if internals.warp_types.is_array(kind) else 0,
    )


def unknowns_of(owner):
    outline = ir.Function(owner.key, "", definition_span(owner.adj), parameters=tuple(map(value_of, owner.adj.args)))
    owner.adj.return_var = getattr(owner.adj, "return_var", None)
    for each in native_functions.lower(outline, owner, Target(90, 128)).statements:
        if isinstance(each, native.Unfollowed):
            yield f"line {each.span.line}: {each.reason}"
        elif isinstance(each, ir.Compute) and each.opcode == "unread":
            yield f"line {each.span.line}: a value is not known"


def count(package):
    kept = []
    defined, home = make_all(package, kept), str(Path(sys.modules[package].__file__).parent) + "/"
    owners = [each for each in gc.get_objects() if type(each) is internals.Function]
    owners = [each for each in owners if getattr(each, "native_snippet", None) and each.adj.filename.startswith(home)]
    found, started = {}, time.process_time()
    for owner in owners:
        if text_cooperates(owner.native_snippet) or any(value_of(each).tile for each in owner.adj.args):
            found.setdefault(f"{definition_span(owner.adj)}", []).extend(unknowns_of(owner))
    made, followed = len({str(definition_span(each.adj)) for each in owners}), sum(not each for each in found.values())
    print(f"{package}: {followed} of {len(found)} cooperating snippets are followed in full")
    print(f"  {made} of {defined} snippets were made; lowering took {time.process_time() - started:.1f} s")
    for place, unknowns in found.items():
        if unknowns:
            print(f"  {place.rpartition('/')[2]}, {unknowns[0]}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("newton", "mujoco_warp", "warp"):
        count(name)
