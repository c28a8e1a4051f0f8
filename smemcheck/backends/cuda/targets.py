"""This module works out which architectures to compile for, and which GPUs the result holds for."""

from smemcheck.model.gpus import DEFAULT, KNOWN, Gpu


def arch_of(target: str) -> int:
    return int(target.removeprefix("sm_").rstrip("af"))


def compile_targets(gpus: list[Gpu], built_for: tuple[str, ...]) -> dict[str, list[Gpu]]:
    """Return each target to compile, with the named GPUs that it stands for.

    With none named, the build's own targets.
    """
    if not gpus:
        return {target: [] for target in built_for or (_widest(DEFAULT.arch),)}
    targets: dict[str, list[Gpu]] = {}
    for gpu in gpus:
        own = [target for target in built_for if arch_of(target) == gpu.arch]
        is_specific = gpu.name == f"sm_{gpu.arch}a"
        targets.setdefault(max(own, key=len) if own and not is_specific else _widest(gpu.arch), []).append(gpu)
    return targets


def _widest(arch: int) -> str:
    """From Hopper on, tile kernels need the `a` target, and CUTLASS compiles empty kernels without it."""
    return f"sm_{arch}a" if arch >= 90 else f"sm_{arch}"


def loads_on(target: str, arch: int) -> bool:
    """PTX runs on later GPUs too, except that `a` ties it to one architecture and `f` to one family."""
    own = arch_of(target)
    if target.endswith("a"):
        return arch == own
    return arch >= own and (not target.endswith("f") or _family(arch) == _family(own))


def _family(arch: int) -> int:
    return 11 if arch == 101 else arch // 10  # CUDA 12's name for sm_110


def known_gpus_for(target: str) -> tuple[str, ...]:
    return tuple(gpu.name for gpu in KNOWN if loads_on(target, gpu.arch))
