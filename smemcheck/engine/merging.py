"""This module makes one row for each distinct kernel, however many files, GPUs and launches it was seen through."""

import os
from collections.abc import Iterable

from msgspec.structs import replace

from smemcheck.model.identity import identity, instance
from smemcheck.model.kernel import WARPS_DEFAULT, Kernel
from smemcheck.model.launch_facts import has_thread_facts, in_any_launch, with_facts_of

_USES = ("unused", "unknown", "launched")  # in rising order of what counts as an error


def merge(kernels: Iterable[Kernel]) -> list[Kernel]:
    merged: dict[tuple[object, ...], Kernel] = {}
    for kernel in kernels:
        key = (*identity(in_any_launch(kernel)), kernel.probed, kernel.short_at_every_size)
        merged[key] = _both(merged[key], kernel) if key in merged else kernel
    real_paths = {file: os.path.realpath(file) for file in {each.span.file for each in merged.values()}}
    places = {key: (real_paths[each.span.file], each.span.line) for key, each in merged.items()}
    real = {places[key] for key, each in merged.items() if not each.probed}
    merged = {key: each for key, each in merged.items() if not each.probed or places[key] not in real}
    # A block_dim that was only assumed yields to one that is known.
    known = {instance(each) for each in merged.values() if each.block_dim_origin != WARPS_DEFAULT}
    kept = [each for each in merged.values() if each.block_dim_origin != WARPS_DEFAULT or instance(each) not in known]
    return sorted(kept, key=lambda each: (each.span.file, each.span.line, each.overload))


def _both(first: Kernel, second: Kernel) -> Kernel:
    seen_launched = "launch" in (first.block_dim_origin, second.block_dim_origin)
    adds_a_fault = has_thread_facts(second) and not has_thread_facts(first)
    main = second if adds_a_fault or (first.backward_use, second.backward_use) == ("unused", "launched") else first
    passes = {}
    for (direction, one), (_, other) in zip(first.passes(), second.passes(), strict=True):
        by_gpu = other.static_by_gpu | one.static_by_gpu
        cpu_needed = one.cpu_needed or other.cpu_needed
        passes[direction] = replace(with_facts_of(one, other), static_by_gpu=by_gpu, cpu_needed=cpu_needed)
    origin = second.block_dim_origin if first.block_dim_origin == WARPS_DEFAULT else first.block_dim_origin
    return replace(
        main,
        forward=passes["forward"],
        backward=passes.get("backward"),
        launch=main.launch or first.launch or second.launch,
        block_dim_origin="launch" if seen_launched else origin,
        backward_use=max(first.backward_use, second.backward_use, key=_USES.index),
        only_gpus=tuple(dict.fromkeys(first.only_gpus + second.only_gpus))
        if first.only_gpus and second.only_gpus
        else (),
    )
