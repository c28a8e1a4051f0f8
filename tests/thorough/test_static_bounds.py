"""Each builtin that can reach shared memory is compiled, in both passes, and its bounds held against the cubin."""

import re
import textwrap
from pathlib import Path

import pytest
import warp as wp
from elftools.elf.elffile import ELFFile
from warp._src.context import builtin_functions

from smemcheck.backends.warp.analyzer import Analyzer
from smemcheck.backends.warp.reach import builtin_reaches_shared
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import find_gpu
from smemcheck.model.outcome import Outcome

ARCH = 86  # its cubins count no reserved bytes
HEADER = """
import warp as wp

wp.set_module_options({options})
T, COMPLEX, BLOCK = wp.{dtype}, wp.{complex}, {block_dim}

@wp.func
def larger(x: T, y: T):
    return wp.max(x, y)

@wp.func
def prefix_sum(t: wp.tile(dtype=int, shape=(600,))):
    return wp.tile_scan_inclusive(t)

@wp.func
def element(t: wp.tile(dtype=T, shape=(600,)), i: int):
    return t[i]
"""
KERNEL = """
@wp.kernel
def {name}(a: wp.array(dtype=T), m: wp.array2d(dtype=T), n: wp.array(dtype=int), z: wp.array2d(dtype=COMPLEX),
           id: wp.uint64, p: wp.vec3):
{body}
"""
# A body uses these by name, and is given the loads of those that it uses.
OPERANDS = {
    "t": "wp.tile_load(a, shape=600, storage=STORAGE)",
    "u": "wp.tile_load(a, shape=600, offset=600, storage=STORAGE)",
    "j": "wp.tile_load(n, shape=600, storage=STORAGE)",
    "k": "wp.tile_load(n, shape=600, storage='shared')",
    "y": "wp.tile_load(a, shape=16, storage=STORAGE)",
    "A": "wp.tile_load(m, shape=(16, 16), storage=STORAGE)",
    "B": "wp.tile_load(m, shape=(16, 16), offset=(16, 0), storage=STORAGE)",
    "Z": "wp.tile_load(z, shape=(1, 512))",
}


def stored(expression, array="a"):
    return f"wp.tile_store({array}, {expression})"


def walk(start, step):
    return f"q = wp.{start}\ni = int(0)\nwhile wp.{step}(q, i):\n    n[i] = 1"


def tiled_walk(start, step):
    return f"q = wp.{start}\nwp.tile_store(n, wp.{step}(q))"


BODIES = [
    *(stored(f"wp.tile_{name}(shape=600, dtype=T, storage=STORAGE) + t") for name in ("zeros", "ones", "empty")),
    stored("wp.tile_full(600, a[0], dtype=T, storage=STORAGE)"),
    stored("wp.tile_from_thread(600, a[0], 1, storage=STORAGE)"),
    stored("wp.tile_randi(600, wp.uint32(1), storage=STORAGE)", "n"),
    stored("wp.tile_astype(wp.tile_randf(600, wp.uint32(1), storage=STORAGE), T)"),
    stored("wp.tile_arange(600, dtype=int, storage=STORAGE)", "n"),
    stored("wp.tile_load_indexed(a, k, shape=(600,), storage=STORAGE)"),
    "wp.tile_store_indexed(a, k, t)",
    "wp.tile_atomic_add(a, t)",
    "wp.tile_atomic_add_indexed(a, k, t)",
    stored("wp.tile_view(t, (4,), (8,))"),
    "rows = wp.tile_load(n, shape=4)\n" + stored("A[rows, :]", "m") + "  # wp.tile_slice_indexed",
    stored("wp.tile_squeeze(wp.tile_reshape(t, (1, 600)))"),
    stored("wp.tile_transpose(A) + wp.tile_broadcast(y, (16, 16))", "m"),
    "wp.tile_assign(t, u, (0,))\n" + stored("t"),
    "x = a[0]\na[wp.tid()] = wp.untile(wp.tile(x) + wp.tile_load(a, shape=BLOCK))",
    "a[0] = wp.tile_extract(t, n[0])",
    "t[n[0]] = a[0]\nt[1] += a[1]  # wp.tile_add_inplace\nt[2] -= a[2]  # wp.tile_sub_inplace\n" + stored("t"),
    *(
        f"k[0] {sign}= 3  # wp.tile_bit_{name}_inplace\n" + stored("k", "n")
        for name, sign in zip(("and", "or", "xor"), "&|^", strict=True)
    ),
    "wp.tile_scatter_add(t, n[0], a[0], True)\n" + stored("t"),
    "wp.tile_scatter_masked(t, n[0], a[0], True)\n" + stored("t"),
    "t += u\nt -= u * a[0]\n" + stored("wp.where(n[0] > 0, t, u)"),
    "wp.tile_axpy(a[0], t, u)\n" + stored("u"),
    stored("wp.tile_map(larger, t, u)"),
    stored("wp.tile_diag_add(A, y)", "m"),
    *(stored(f"wp.tile_{name}(t)") for name in ("sum", "min", "max")),
    *(stored(f"wp.tile_{name}(t)", "n") for name in ("argmin", "argmax")),
    stored("wp.tile_dot(t, u)"),
    stored("wp.tile_reduce(larger, t)"),
    # An axis is reduced by one thread, one warp or the whole block, according to its length.
    *(stored(f"wp.tile_sum(wp.tile_load(m, shape={shape}), axis=1)") for shape in ((64, 8), (12, 64), (4, 300))),
    stored("wp.tile_reduce(larger, A, axis=0)"),
    *(stored(f"wp.tile_scan_{name}(j)", "n") for name in ("inclusive", "exclusive", "max_inclusive", "min_inclusive")),
    stored("prefix_sum(j) + prefix_sum(wp.tile_view(wp.tile_load(n, shape=700), (0,), (600,)))", "n"),
    "a[0] = element(t, n[0])",
    # Sorted where they are, in padded copies, and by radix.
    *(
        f"keys = wp.tile_load(n, shape={size})\nvalues = wp.tile_load(n, shape={size}, offset=1)\n"
        "wp.tile_sort(keys, values)\n" + stored("values", "n")
        for size in (64, 513, 2100)
    ),
    "print(t)",
    "s = wp.tile_stack(64, dtype=int)\nn[0] = wp.tile_stack_push(s, n[1], True)\nvalue, slot = wp.tile_stack_pop(s)\n"
    "n[slot] = value + wp.tile_stack_count(s)\nwp.tile_stack_clear(s)",
    stored("wp.tile_matmul(A, B)", "m"),
    *(f"wp.tile_{name}(Z)\n" + stored("Z", "z") for name in ("fft", "ifft")),
    *(f"F, pivots, info = wp.tile_{name}(A)\n" + stored("F", "m") for name in ("lu", "ldlt")),
    stored("wp.tile_cholesky(A)", "m"),
    stored("wp.tile_cholesky(A) + wp.tile_cholesky(B, fill_mode='upper')", "m"),
    "wp.tile_cholesky_inplace(A)\n" + stored("A", "m"),
    *(stored(f"wp.tile_{name}_solve(A, y)") for name in ("cholesky", "lower", "upper")),
    *(f"wp.tile_{name}_solve_inplace(A, y)\n" + stored("y") for name in ("cholesky", "lower", "upper")),
    stored("wp.tile_lower_solve(A, B)", "m"),
    *(
        walk(f"bvh_query_{start}", "bvh_query_next")
        for start in ("aabb(id, p, p)", "ray(id, p, p)", "sphere(id, p, 1.0)", "capsule(id, p, p, 1.0)")
    ),
    walk("mesh_query_aabb(id, p, p)", "mesh_query_aabb_next"),
    walk("mesh_query_sphere(id, p, 1.0)", "mesh_query_next"),
    *(tiled_walk(f"bvh_query_{shape}_tiled(id, p, p)", "bvh_query_next_tiled") for shape in ("aabb", "ray")),
    *(tiled_walk(f"tile_bvh_query_{shape}(id, p, p)", "tile_bvh_query_next") for shape in ("aabb", "ray")),
    tiled_walk("mesh_query_aabb_tiled(id, p, p)", "mesh_query_aabb_next_tiled"),
    tiled_walk("tile_mesh_query_aabb(id, p, p)", "tile_mesh_query_aabb_next") + "\nn[0] = int(wp.tile_query_valid(q))",
    # These are taken to need no shared memory.
    walk("hash_grid_query(id, p, 1.0)", "hash_grid_query_next"),
    "n[0] = wp.mesh_query_point(id, p, 1.0).face + wp.mesh_query_ray(id, p, p, 1.0).face",
]
NO_MATHDX = {f"enable_mathdx_{name}": False for name in ("gemm", "solver", "fft")}
BUILDS = {
    "mathdx": {"dtype": "float32", "complex": "vec2f", "storage": "register", "block_dim": 64, "options": {}},
    "fallbacks": {"dtype": "float64", "complex": "vec2d", "storage": "shared", "block_dim": 256, "options": NO_MATHDX},
}


def builtins_in(body):
    return set(re.findall(r"wp\.(\w+)", body)) - {"uint32"}


def kernel_source(number, body):
    loads = [f"{name} = {load}" for name, load in OPERANDS.items() if re.search(rf"\b{name}\b", body)]
    return KERNEL.format(name=f"kernel_{number}_", body=textwrap.indent("\n".join([*loads, body]), "    "))


def static_in_cubin(module, folder):
    wp.compile_aot_module(module, arch=ARCH, module_dir=str(folder), use_ptx=False)
    (cubin,) = folder.glob("*.cubin")
    with open(cubin, "rb") as stream:
        sizes = {section.name: section["sh_size"] for section in ELFFile(stream).iter_sections()}
    found = {}
    for name in sizes:
        if entry := re.fullmatch(r"\.text\.((kernel_\d+_)_\w+_cuda_kernel_(forward|backward))", name):
            found[entry[2], entry[3]] = sizes.get(f".nv.shared.{entry[1]}", 0)
    return found


def test_no_builtin_is_left_out():
    reaching = {name for name in builtin_functions if builtin_reaches_shared(name)}
    assert reaching - builtins_in(" ".join([*BODIES, *OPERANDS.values()])) == set()


# MathDx takes some seconds to link each of its many functions.
@pytest.mark.parametrize("kind", [pytest.param("mathdx", marks=pytest.mark.exhaustive), "fallbacks"])
def test_the_cubin_is_within_the_bounds(workspace, tmp_path, kind):
    build = BUILDS[kind]
    bodies = [body for body in BODIES if builtins_in(body) <= builtin_functions.keys()]
    header = HEADER.format(**{**build, "options": {**build["options"], "block_dim": build["block_dim"]}})
    source = header + "".join(kernel_source(number, body) for number, body in enumerate(bodies))
    module = workspace.load(source.replace("STORAGE", repr(build["storage"])))
    kernels = [getattr(module, f"kernel_{number}_") for number in range(len(bodies))]
    analyzer = Analyzer(Settings(gpus=(find_gpu(f"sm_{ARCH}"),), compile="never"), Outcome(), pristine=True)
    models = [each.model for each in analyzer.analyze(kernels, build["block_dim"])]
    assert [f"{body}: {gap.message}" for body, model in zip(bodies, models, strict=True) for gap in model.gaps] == []
    compiled = static_in_cubin(kernels[0].module, tmp_path / "compiled")
    outside = []
    for body, model in zip(bodies, models, strict=True):
        for direction, usage in model.passes():
            bounds, real = usage.static, compiled[model.name, direction]
            if bounds.high is None or not bounds.low <= real <= bounds.high:
                outside.append(f"{direction} of {body}: {real} B, against {bounds}")
    assert outside == []
    assert len(compiled) == 2 * len(bodies)


@pytest.mark.parametrize("query", ["point_sign_normal(id, p, 1.0f).face", "inside_parity(id, p, p, 1, 0.1f)"])
def test_a_snippets_stackless_query_takes_no_static_memory(workspace, tmp_path, query):
    if query.partition("(")[0] not in Path(wp.__file__).with_name("native").joinpath("mesh.h").read_text():
        pytest.skip("this Warp has no such query")
    module = workspace.load(f"""
        import warp as wp

        @wp.func_native("return wp::mesh_query_{query};")
        def ask(id: wp.uint64, p: wp.vec3) -> float: ...

        @wp.kernel(enable_backward=False)
        def kernel_0_(id: wp.uint64, p: wp.vec3, a: wp.array(dtype=float)):
            a[0] = ask(id, p)
    """)
    analyzer = Analyzer(Settings(gpus=(find_gpu(f"sm_{ARCH}"),), compile="never"), Outcome(), pristine=True)
    bounds = analyzer.analyze([module.kernel_0_], 256)[0].model.forward.static
    assert (bounds.high, static_in_cubin(module.kernel_0_.module, tmp_path / "out")["kernel_0_", "forward"]) == (0, 0)
