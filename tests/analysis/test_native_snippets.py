import pytest

import smemcheck
from tests.support import rules

KERNEL = '''
import warp as wp

@wp.func_native("""
{snippet}
return x;
""")
def native(x: float) -> float: ...

@wp.kernel(enable_backward=False)
def kernel(dst: wp.array(dtype=float)):
    dst[0] = native(1.0)
'''
ALLOC = "wp::tile_shared_storage_t::alloc"


def tile(element, shape, gradient="false"):
    return f"auto t = wp::tile_alloc_empty<{element}, wp::tile_shape_t<{shape}>, wp::tile_stride_t<1>, {gradient}>();"


def analyzed(workspace, snippet):
    return smemcheck.analyze(workspace.load(KERNEL.format(snippet=snippet)).kernel, 64, ["sm_90"], compile="never")


@pytest.mark.parametrize(
    ("snippet", "needed"),
    [
        (tile("wp::vec3d", "5"), 128),
        (tile("wp::mat_t<2, 2, wp::float16>", "3, 4", "true"), 192),
        ("constexpr int K = 2 * WP_TILE_BLOCK_DIM;\nusing T = double;\n" + tile("T", "K + 1"), 1040),
        (f"#define BYTES (16 << 4)\n{ALLOC}(BYTES); {ALLOC}(-BYTES);", 256),
        (f"{ALLOC}(int(sizeof(float)) * 9); {ALLOC}(-36); {ALLOC}(32); {ALLOC}(-32);", 48),
        (f"{{ {tile('float', 8)} }} {{ {tile('float', 16)} }}", 64),
        (f"for (int i = 0; i < 9; ++i) {{ {tile('float', 8)} }}", 32),
        ("auto s = wp::tile_stack_alloc<float, 5>();", 48),
        (f"#ifdef __CUDA_ARCH__\n{tile('float', 8)}\n#else\n{tile('float', 800)}\n#endif", 32),
        (f"// {tile('float', 8)}\n/* {ALLOC}(64); */", 0),
    ],
)
def test_what_a_snippet_allocates_is_counted(workspace, snippet, needed):
    report = analyzed(workspace, snippet)
    assert (report.kernels[0].forward.needed, rules(report, "unchecked")) == (needed, [])
    assert rules(report) == ["under-allocation"] * bool(needed)


@pytest.mark.parametrize(
    ("snippet", "cause"),
    [
        (f"{ALLOC}(int(x)); {ALLOC}(-int(x));", "cannot tell how much"),
        (tile("Unknown", 8), "cannot tell how much"),
        ("extern __shared__ float raw[];", "extern __shared__"),
        (f"for (int i = 0; i < 9; ++i) {{ {ALLOC}(16); }} {ALLOC}(-144);", "on each iteration"),
        (f"{ALLOC}(16);", "never freed"),
        (f"#if BIG\n{tile('float', 8)}\n#endif", "depends on the build"),
    ],
)
def test_what_cannot_be_read_is_never_a_pass(workspace, snippet, cause):
    report = analyzed(workspace, snippet)
    assert not report.ok
    assert any(each.rule == "unchecked" and cause in each.message for each in report.findings)
    assert not report.kernels[0].forward.needed_exact
