"""Small programs that between them take every path of every tile builtin. Each line of each is compared.

`«a¦b»` makes one program of each choice, and of each combination where there are several.
"""

import itertools
import re
import textwrap
from typing import NamedTuple

from tests.support import RELEASE

_CHOICE = re.compile(r"«(.*?)»", re.DOTALL)
STORED = 'storage="«shared¦register»"'
# More elements than threads, and no multiple of their number.
ROW = 'a = wp.tile_load(vec, shape=80, storage="shared")'
GRID = 'a = wp.tile_load(mat, shape=(12, 8), storage="shared")'
SQUARE = 'a = wp.tile_load(mat, shape=(6, 6), storage="shared")'
SQUARES = SQUARE.replace("mat", "«mat¦doubles»")
INDICES = "at = wp.tile_load(ids, shape=12, storage='shared')"
FILL_MODE = 'fill_mode="«lower¦upper»"'
SIDE = '«b = wp.tile_load(vec, shape=6, storage="shared")¦b = wp.tile_load(mat, shape=(6, 5), storage="shared")»'
USED_IN_PART = "# it copies all of `a`, so what it uses is found by changing each element"


def programs(*texts, since=(1, 18)):
    """Statements are separated by `;` or by lines."""
    found = []
    for text in texts if since <= RELEASE else ():
        parts = _CHOICE.split(textwrap.dedent(text).strip())
        options = [part.split("¦") if at % 2 else [part] for at, part in enumerate(parts)]
        found += ["".join(chosen).replace("; ", "\n") for chosen in itertools.product(*options)]
    return found


def _each_storage(*calls):
    """One program makes all these in registers, and another in shared memory."""
    lines = "; ".join(f"t{at} = wp.{call}, storage=STORAGE)" for at, call in enumerate(calls))
    return [lines.replace("STORAGE", f'"{storage}"') for storage in ("shared", "register")]


MAKING = programs(
    *_each_storage(
        "tile_empty(shape=80, dtype=float",
        "tile_zeros(shape=80, dtype=float",
        "tile_ones(shape=80, dtype=float",
        "tile_full(shape=80, value=2.0, dtype=float",
        "tile_arange(80, dtype=int",
        "tile_randi(shape=80, rng=wp.rand_init(1)",
        "tile_randf(shape=80, rng=wp.rand_init(1)",
        "tile_from_thread(shape=80, value=lane, thread_idx=3",
        "tile_load(vec, shape=80",
        "tile_load(mat, shape=(12, 8)",
        "tile_load(matrices, shape=20",
    ),
    "a = wp.tile(«lane¦wp.vec3(float(lane))»); «x = wp.untile(a)¦b = wp.tile_squeeze(a); x = wp.untile(a)»; n = len(a)",
    f"{INDICES}; a = wp.tile_load_indexed(mat, at, shape=«(12, 8), axis=0¦(8, 12), axis=1», {STORED})",
    "at = wp.tile_load(ids, shape=80, storage='shared'); a = wp.tile_load_indexed(vec, at, shape=(80,))",
)
STORING = programs(
    f"a = wp.tile_load(vec, shape=80, {STORED}); wp.tile_store(out, a); b = wp.tile_atomic_add(out, a)",
    f"{ROW}; b = wp.tile_atomic_add(out, a); x = b[0]",
    f"""
    {GRID}
    wp.tile_store(dense, a)
    wp.tile_store(dense, a, offset=(4, 4), aligned=True)
    wp.tile_store(dense, a, offset=(0, 1))
    wp.tile_store(dense, a, offset=(28, 28))
    wp.tile_store(odd, a)
    wp.tile_store(spaced, a)
    wp.tile_store(dense, wp.tile_transpose(a))
    wp.tile_store(dense, wp.tile_view(a, offset=(2, 4), shape=(8, 4)))
    wp.tile_store(dense, wp.tile_view(a, offset=(2, 0), shape=(8, 8)))
    wp.tile_store(dense, wp.tile_reshape(a, shape=(16, 6)))
    wp.tile_store(dense, wp.tile_broadcast(a[1], shape=(12, 8)))
    wp.tile_store(cube, wp.tile_reshape(a, shape=(3, 4, 8)))
    """,
    'a = wp.tile_zeros(shape=(12, 8), dtype=wp.float16, storage="shared"); wp.tile_store(halves, a)',
    'a = wp.tile_zeros(shape=(12, «8¦7»), dtype=wp.vec3, storage="shared"); wp.tile_store(points, a)',
    'a = wp.tile_load(matrices, shape=20, storage="shared"); wp.tile_store(matrices, a, offset=«1¦20»)',
    'a = wp.tile_zeros(shape=(5, «6¦5¦4»), dtype=wp.mat33, storage="shared"); wp.tile_store(«blocks¦blocks8», a)',
    *(
        f"{INDICES}; a = wp.tile_load(mat, shape={shape}, {STORED}); wp.tile_store_indexed(dense, at, a, axis={axis})"
        f"; b = wp.tile_atomic_add_indexed(dense, at, a, axis={axis})"
        for axis, shape in enumerate([(12, 8), (8, 12)])
    ),
    f"{INDICES}; {GRID}; b = wp.tile_atomic_add_indexed(dense, at, a); x = b[0, 0]",
)
MAPPING = programs(
    *(
        f"a = wp.tile_load(vec, shape=80, storage='{left}'); b = wp.tile_load(vec, shape=80, storage='{right}')"
        "; c = a + b; d = a - b; e = a * b; f = a / b; g = -a; h = 2.0 * a; i = wp.tile_map(wp.max, a, b)"
        "; j = wp.tile_astype(a, dtype=int); wp.tile_axpy(2.0, b, a); a += b; a -= b; k = a"
        + "; x = c[0] + d[0] + e[0] + f[0] + g[0] + i[0] + float(j[0])"
        * (left == right == "shared")
        for left, right in itertools.product(("shared", "register"), repeat=2)
    ),
    f"a = wp.tile_load(ids, shape=80, {STORED}); b = wp.tile_load(ids, shape=80, storage='shared')"
    "; c = a & b; d = a | b; e = a ^ b; a &= b; a |= b; a ^= b; «x = 0¦x = c[0] + d[0] + e[0]»",
    f"{GRID}; b = wp.tile_map(wp.sin, wp.tile_transpose(a)); c = wp.tile_view(a, (0, 2), (8, 4)); c += c",
    f"{GRID}; b = wp.tile_broadcast(a[0], shape=(12, 8)); c = wp.tile_load(mat, shape=(12, 8)); "
    "«b += c¦wp.tile_axpy(1.0, c, b)»",
    f"a = wp.tile_load(vec, shape=80, {STORED}); b = wp.tile_load(vec, shape=80, {STORED})"
    "; c = wp.where(two > 0, a, b); d = wp.where(two < 0, a, b); x = d[0]",
    f"a = wp.tile_load(vec, shape=80, {STORED}); b = wp.tile_load(vec, shape=80, {STORED})"
    "; for _ in range(two):\n    a = «b¦a + b»",
    f"{GRID}; b = a[0]; for i in range(two):\n    b = a[i + 1]; wp.tile_store(out, b)",
    f"{GRID}; b = a[0]; c = a[1]; d = wp.where(two > 0, b, c); e = b; wp.tile_store(out, d); wp.tile_store(out, e)",
    f"{GRID}; b = wp.tile_load(mat, shape=(9, 8), {STORED}); wp.tile_assign(a, b, offset=(2, 0))",
    f"{INDICES}; a = wp.tile_load(mat, shape=(12, 12), storage='shared'); b = a[«at, :¦:, at»]; «x = 0¦x = b[0, 0]»",
    f"{INDICES}; a = wp.tile_load(mat, shape=(12, 64), storage='shared'); b = a[at, :]",
    f"{SQUARE}; d = wp.tile_load(vec, shape=6, storage='shared'); b = wp.tile_diag_add(a, d)",
    f"a = wp.tile_load(ids, shape=3, {STORED}); print(a)",
)
ELEMENTS = programs(
    f"{GRID}; x = a[lane % 12, 1]; a[lane // 8, lane % 8] = x; a[1, 1] += x; a[lane % 12, 2] -= x"
    "; wp.tile_scatter_masked(a, lane, 0, x, lane < 12); wp.tile_scatter_add(a, 0, lane % 8, x, lane > 3)"
    "; wp.tile_scatter_add(a, lane, 0, x, lane < 12, atomic=False)",
    "a = wp.tile_load(ids, shape=80, storage='shared'); a[lane] &= 1; a[lane] |= 2; a[lane] ^= 3",
    "a = wp.tile_zeros(shape=80, dtype=wp.vec3, storage='shared'); x = a[lane][1]; a[lane][2] = x",
)
_REDUCTIONS = "tile_sum(a)", "tile_dot(a, a)", "tile_min(a)", "tile_max(a)", "tile_reduce(wp.mul, a)"
_REDUCTIONS += "tile_argmin(a)", "tile_argmax(a)"
_SCANS = [f"tile_scan_{kind}(a)" for kind in ("inclusive", "exclusive", "max_inclusive", "min_inclusive")]
REDUCING = programs(
    *(
        f"a = wp.tile_load(vec, shape=80, storage='{storage}')"
        + "".join(f"; b{at} = wp.{call}{use.format(at)}" for at, call in enumerate([*_REDUCTIONS, *_SCANS]))
        for storage, use in (("shared", ""), ("register", "; x{0} = b{0}[0]"))
    ),
)
# A thread, a warp or the block takes each output. The second call finds the scratch as the first left it.
ALONG_AXES = programs(
    *(
        f"a = wp.tile_zeros(shape={shape}, dtype=float, storage='shared'); b = wp.{call}a, axis={axis})"
        f"; c = wp.{call}a, axis={axis}); x = c[0{', 0' * (len(shape) - 2)}]"
        for call in ("tile_sum(", "tile_reduce(wp.max, ")
        for shape, axis in [((80,), 0), ((32, 70), 0), ((5, 33), 1), ((2, 256, 3), 1), ((257, 3), 0)]
        if len(shape) > 1 or RELEASE >= (1, 19)  # before, Warp's C++ does not compile that
    )
)
SORTING = programs(
    *(
        f"a = wp.tile_load(vec, shape={size}, storage='shared')"
        f"; b = wp.tile_arange({size}, dtype=int, storage='shared'); wp.tile_sort(a, b)"
        for size in (20, 32, 80, 2049)
    )
)
SOLVING = programs(
    f"{SQUARE}; b = wp.tile_load(mat, shape=(6, 20), storage='shared'); c = wp.tile_matmul(a, b)"
    "; wp.tile_matmul(a, b, c); wp.tile_matmul(a, b, c, beta=0.0)",
    f"{SQUARE}; b = wp.tile_cholesky(a, {FILL_MODE})  {USED_IN_PART}; wp.tile_store(dense, b)",
    f"{SQUARES}; wp.tile_cholesky_inplace(a, {FILL_MODE})",
    f"{SQUARE}; {SIDE}; c = wp.tile_lower_solve(a, b); d = wp.tile_upper_solve(a, b)"
    "; wp.tile_lower_solve_inplace(a, b); wp.tile_upper_solve_inplace(a, b)",
    f"{SQUARE}; {SIDE}; «c = wp.tile_cholesky_solve¦wp.tile_cholesky_solve_inplace»(a, b, {FILL_MODE})",
) + programs(
    f"{SQUARES}; wp.tile_cholesky_inplace(a, {FILL_MODE}, zero_opposite=False)",
    f"{SQUARE}; b, c, d = wp.«tile_lu(a)¦tile_ldlt(a)¦tile_ldlt(a, fill_mode='upper')»  {USED_IN_PART}"
    "; wp.tile_store(dense, b)",
    since=(1, 20),
)
FFTS = programs("a = wp.tile_zeros(shape=(2, 128), dtype=wp.vec2); wp.«tile_fft¦tile_ifft»(a)")
STACKS = programs(
    "s = wp.tile_stack(capacity=80, dtype=float); wp.tile_stack_push(s, 1.0, lane > 2); n = wp.tile_stack_count(s)"
    "; x, at = wp.tile_stack_pop(s); wp.tile_stack_clear(s)"
)
QUERIES = programs(
    *(
        f"q = wp.{start}({tree}, wp.vec3(-1.0), wp.vec3(2.0)); a = wp.{step}(q); more = wp.tile_query_valid(q)"
        f"; b = wp.{step}(q); x = b[0]; still = wp.tile_query_valid(q)"
        for tree, start, step in [
            ("bvh", "tile_bvh_query_aabb", "tile_bvh_query_next"),
            ("bvh", "tile_bvh_query_ray", "tile_bvh_query_next"),
            ("bvh", "bvh_query_aabb_tiled", "bvh_query_next_tiled"),
            ("bvh", "bvh_query_ray_tiled", "bvh_query_next_tiled"),
            ("mesh", "tile_mesh_query_aabb", "tile_mesh_query_aabb_next"),
            ("mesh", "mesh_query_aabb_tiled", "mesh_query_aabb_next_tiled"),
        ]
    )
)
# Their forward passes have no barrier, so it matters whether their adjoints do.
DIFFERENTIATED = programs(
    f"a = wp.tile_load(vec, shape=32, {STORED}); b = wp.tile_load(vec, shape=32); wp.tile_store(out, a)"
    "; c = wp.tile_atomic_add(out, a); d = a + b; e = a - b; f = a * b; g = a / b; h = -a; i = wp.tile_map(wp.sin, a)"
    "; j = wp.tile_astype(a, dtype=wp.float64); b += a; b -= a; k = wp.tile_sum(a); m = wp.tile_dot(a, b)"
    "; n = wp.tile_max(a); x = wp.untile(a); p = wp.tile(x)",
    f"{INDICES}; a = wp.tile_load(mat, shape=(12, 8), {STORED}); wp.tile_store_indexed(dense, at, a)"
    "; b = wp.tile_atomic_add_indexed(dense, at, a); c = wp.tile_load_indexed(mat, at, shape=(12, 8))",
    f"{INDICES}; {GRID}; x = a[0, 0]; b = wp.tile_transpose(a); c = a[1]; d = wp.tile_reshape(a, shape=(8, 12))"
    "; e = wp.tile_broadcast(c, shape=(2, 8)); f = a[at, :]",
    "a = wp.tile_load(ids, shape=32, storage='shared'); b = a & a; c = a | a; d = a ^ a",
)


class Group(NamedTuple):
    """Its programs are compiled as one kernel."""

    programs: list[str]
    block_dim: int = 64
    mathdx: bool = False
    backward: bool = False


GROUPS = {
    "elementwise": Group(MAKING + STORING + MAPPING + ELEMENTS),
    "cooperative": Group(REDUCING + ALONG_AXES + SORTING + SOLVING + FFTS + STACKS + QUERIES),
    "one warp": Group(REDUCING + ALONG_AXES[:5] + [each for each in SOLVING if "doubles" in each], block_dim=32),
    "adjoints": Group(DIFFERENTIATED, block_dim=32, backward=True),
    # Execution takes Warp's fallbacks here too, with the barriers that Warp has around MathDx written in.
    "MathDx": Group([each for each in SOLVING if re.search("inplace|matmul", each)], mathdx=True),
}
if RELEASE >= (1, 19):  # before, these give wrong numbers in such a block
    GROUPS["a partial warp"] = Group(SORTING + ALONG_AXES[2:4], block_dim=48)
