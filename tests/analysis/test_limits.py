import pytest
import warp as wp

import smemcheck
from smemcheck.model.gpus import find_gpu
from smemcheck.support.errors import UsageError
from tests.support import FACTORY, RELEASE, ROOT, as_json, load, rules

FACTORIES = ROOT / "samples" / "warp" / "factories.py"
STATIC = '''
import warp as wp

@wp.func_native("""
#if defined(__CUDA_ARCH__)
    __shared__ float table[{length}];
    table[threadIdx.x] = x;
    __syncthreads();
    x = table[(int)x];
#endif
    return x;
""")
def look_up(x: float) -> float: ...

@wp.kernel(enable_backward=False)
def kernel(dst: wp.array(dtype=float)):
    dst[0] = look_up(dst[1])
'''
# Its backward pass is over sm_86's limit by its tiles alone, and nothing in its source says how long the table is.
IN_ADJOINT = '''
import warp as wp

@wp.func_native("return x;", adj_snippet="""
#if defined(__CUDA_ARCH__)
    __shared__ float table[sizeof(char[{length}])];
    table[threadIdx.x] = adj_ret;
    __syncthreads();
    adj_x += table[(int)x];
#endif
""")
def same(x: float) -> float: ...

@wp.kernel
def kernel(a: wp.array(dtype=float)):
    wp.tile_store(a, wp.tile_load(a, shape=14_000, storage="shared"))
    _, lane = wp.tid()
    a[lane] = same(a[lane])
'''
CHOLESKY = """
import warp as wp

OFF = False

@wp.func
def factor(a: wp.array2d(dtype=float)):
    wp.tile_store(a, wp.tile_cholesky(wp.tile_load(a, shape=(81, 81))))

@wp.kernel
def kernel(a: wp.array2d(dtype=float)):
    {body}
"""
QUERY = """
import warp as wp

@wp.kernel(enable_backward=False)
def kernel(bvh: wp.uint64, hits: wp.array(dtype=int)):
    query = wp.bvh_query_aabb(bvh, wp.vec3(0.0), wp.vec3(1.0))
    found = int(0)
    while wp.bvh_query_next(query, found):
        hits[found] = 1
"""
BESIDE_QUERY = """
@wp.kernel(enable_backward=False)
def clear(hits: wp.array(dtype=int)):
    hits[0] = 0

@wp.kernel(enable_backward=False, module="unique")
def apart(hits: wp.array(dtype=int)):
    hits[0] = 0

def step(hits):
    wp.launch(kernel, 1, [0, hits], block_dim=128)
    wp.launch(clear, 1, [hits], block_dim=256)
    wp.launch(clear, 1, [hits], block_dim=512)
    wp.launch(apart, 1, [hits], block_dim=512)
"""
ALLOCATOR = 0 if RELEASE >= (1, 20) else 256  # in a kernel with no tiles, at block_dim 64


@pytest.mark.parametrize(
    ("name", "gpu"),
    [
        ("sm_86", 86),
        ("8.6", 86),
        ("RTX 4090", 89),
        ("rtx3060ti", 86),
        ("Orin", 87),
        ("H100", 90),
        ("12.0", 120),
        ("CPU", 0),
        ("NVIDIA A100-SXM4-80GB", 80),
        ("NVIDIA H100 80GB HBM3", 90),
        ("NVIDIA GeForce RTX 3050 Ti Laptop GPU", 86),
        ("NVIDIA RTX 6000 Ada Generation", 89),
        ("NVIDIA RTX A6000", 86),
        ("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", 120),
        ("Quadro RTX 6000", 75),
        ("NVIDIA T1000 8GB", 75),
        ("Jetson AGX Thor", 110),
    ],
)
def test_gpu_names(name, gpu):
    assert find_gpu(name).arch == gpu


@pytest.mark.skipif(RELEASE < (1, 12), reason="an older Warp lists them only where there is a driver")
def test_every_architecture_that_warp_compiles_for_is_known():
    archs = wp.get_cuda_supported_archs()
    assert 90 in archs
    assert [find_gpu(f"sm_{arch}").arch for arch in archs] == list(archs)


def test_an_unknown_gpu_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean `rtx4090`"):
        find_gpu("rtz4090")


def test_the_limit_holds_to_the_byte_for_each_pass_and_gpu(workspace):
    make = workspace.load(FACTORY).make
    last = (101_376 - 256) // 4
    assert smemcheck.analyze(make(last), 64, ["sm_86"], backward=False).ok
    (finding,) = smemcheck.analyze(make(last + 1), 64, ["sm_86", "h100"]).findings[:1]
    assert (finding.rule, finding.gpu, finding.pass_) == ("over-limit", "sm_86", "forward")
    assert all(figure in finding.message for figure in ("101,136 B", "256 B", "101,376 B"))


def test_with_no_gpu_named_it_fails_only_where_nothing_fits(workspace):
    make = workspace.load(FACTORY).make
    report = smemcheck.analyze(make(40_000), 64, backward=False)
    fits = {name: each.fits for name, each in report.kernels[0].forward.gpus.items()}
    assert report.ok
    assert (fits["sm_86"], fits["sm_80"]) == (False, True)
    assert rules(smemcheck.analyze(make(60_000), 64, backward=False)) == ["over-limit"]


def test_the_cpu_arena(workspace):
    make = workspace.load(FACTORY).make
    assert smemcheck.analyze(make(65_536), 64, ["cpu"], backward=False).ok
    assert rules(smemcheck.analyze(make(65_537), 64, ["cpu"], backward=False)) == ["over-limit"]


def test_static_memory_over_the_cap_is_reported_with_its_bytes(workspace):
    report = smemcheck.analyze(workspace.load(STATIC.format(length=13_000)).kernel, 64, ["sm_90"])
    assert rules(report) == ["over-limit"]
    assert report.kernels[0].forward.gpus["sm_90"].static == 52_000 + ALLOCATOR


@pytest.mark.slow
@pytest.mark.parametrize(("table", "errors"), [(13_000, ["over-limit"]), (12_000, [])])
def test_a_backward_pass_over_the_static_cap_is_an_error_though_it_is_never_launched(workspace, table, errors):
    kernel = workspace.load(IN_ADJOINT.format(length=table)).kernel
    with smemcheck.dry_run("sm_86") as launches:
        wp.launch_tiled(kernel, dim=1, inputs=[wp.zeros(4)], block_dim=64)
    left_out = smemcheck.analyze(kernel, 64, ["sm_86"], backward=False)
    assert (rules(launches.report()), rules(left_out)) == (errors, errors)
    assert (left_out.kernels[0].backward is None) == (not errors)
    assert all("the cap on that is 49,152 B" in each.message for each in left_out.findings)


@pytest.mark.skipif(RELEASE < (1, 14), reason="the Cholesky has no adjoint")
@pytest.mark.parametrize(
    ("body", "is_certain"),
    [("factor(a)", True), ("if OFF: factor(a)", False), ("if not OFF: return\n    factor(a)", False)],
)
def test_a_choleskys_adjoint_is_over_the_cap_with_no_compile_unless_it_may_be_dropped(workspace, body, is_certain):
    kernel = workspace.load(CHOLESKY.format(body=body)).kernel
    report = smemcheck.analyze(kernel, 32, ["sm_90"], compile="never", backward=False)
    assert ["at least 52,616 B of static" in each.message for each in report.findings] == [True] * is_certain


def test_auto_does_not_compile_where_the_verdict_is_safe(workspace):
    kernel = workspace.load(STATIC.format(length=1000)).kernel
    guessed = smemcheck.analyze(kernel, 64, ["sm_86"]).kernels[0].forward.gpus["sm_86"]
    compiled = smemcheck.analyze(kernel, 64, ["sm_86"], compile="always").kernels[0].forward.gpus["sm_86"]
    assert (guessed.static, guessed.static_exact, guessed.fits_certain) == (ALLOCATOR, False, True)
    assert (compiled.static, compiled.static_exact) == (4000 + ALLOCATOR, True)


def test_a_bvh_query_has_static_memory_without_any_tile(workspace):
    kernel = workspace.load(QUERY).kernel
    assert smemcheck.analyze(kernel, 256, ["sm_90"]).ok
    assert not smemcheck.analyze(kernel, 512, ["sm_90"], compile="never").kernels[0].forward.gpus["sm_90"].fits_certain
    report = smemcheck.analyze(kernel, 512, ["sm_90"])
    assert rules(report) == ["over-limit"]
    assert report.kernels[0].forward.gpus["sm_90"].static >= 65_536


@pytest.mark.slow
def test_a_large_block_is_over_the_cap_by_a_query_elsewhere_in_its_module(workspace):
    workspace.write("lib.py", QUERY + BESIDE_QUERY)
    with smemcheck.dry_run("sm_90") as launches:
        load(workspace.folder / "lib.py").step(wp.zeros(1, dtype=int))
    for report in (as_json(launches.report().findings), workspace.report("check", "--gpu", "sm_90")["findings"]):
        (finding,) = report
        assert (finding["rule"], finding["kernel"], finding["related"][0]["line"]) == ("over-limit", "clear", 4)
        assert "block_dim 512" in finding["message"]


def test_a_cholesky_that_mathdx_cannot_build_gets_its_size():
    report = smemcheck.analyze(load(FACTORIES).make_cholesky(570), 64, ["h100"])
    assert (rules(report), report.kernels[0].forward.needed) == (["over-limit"], 2 * 570 * 570 * 4)


@pytest.mark.slow
@pytest.mark.skipif(RELEASE < (1, 20), reason="the figure is that of this Warp's reduction")
def test_static_memory_that_only_the_other_pass_reads_still_counts(workspace):
    """Compiled alone, the backward pass would lose the reduction's buffer. Warp compiles the passes together."""
    source = """
        import warp as wp

        @wp.kernel
        def kernel(x: wp.array2d(dtype=float), y: wp.array(dtype=float)):
            wp.tile_store(y, wp.tile_sum(wp.tile_load(x, shape=(2, 128), storage="shared"), axis=0))

        @wp.kernel(enable_backward=False)
        def sibling(x: wp.array(dtype=float)):
            wp.tile_store(x, wp.tile_sum(wp.tile_load(x, shape=128)))
    """
    row = smemcheck.analyze(workspace.load(source).kernel, 32, ["sm_90"], compile="always").kernels[0]
    assert (row.forward.gpus["sm_90"].static, row.backward.gpus["sm_90"].static) == (4 * 32 + 4 * 128,) * 2
