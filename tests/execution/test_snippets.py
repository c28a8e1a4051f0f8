"""The parts of CUDA C++ that snippets use. `tests/on_gpu` runs the same snippets on a GPU."""

import numpy as np
import pytest

from tests.execution.harness import SOURCE, execute, needs_execution

pytestmark = [needs_execution, pytest.mark.slow]
T = np.arange(64)
LANE = T % 32
IS_LARGE = (SOURCE > 1.5).reshape(3, 2, 32)


def in_warps(values):
    return np.repeat(values, 32, axis=1)


SNIPPETS = {
    "shuffle_up_in_groups": ("x = __shfl_up_sync(~0u, x, 3, 8);", SOURCE[:, np.where(T % 8 >= 3, T - 3, T)]),
    "shuffle_down_in_groups": ("x = __shfl_down_sync(~0u, x, 3, 8);", SOURCE[:, np.where(T % 8 < 5, T + 3, T)]),
    "shuffle_of_a_double": ("x = __shfl_sync(~0u, (double)x, -1, 16);", SOURCE[:, T | 15]),
    "votes": (
        "x = __popc(__ballot_sync(~0u, x > 1.5f)) + 100 * __any_sync(~0u, t == 3) + 1000 * __all_sync(~0u, t < 40);",
        in_warps(IS_LARGE.sum(axis=2)) + 1100 * (T < 32),
    ),
    "match_and_reduce": (
        "const unsigned same = __match_any_sync(~0u, lane % 4);\nx = __reduce_add_sync(same, lane) + __ffs(same);",
        112 + 8 * (LANE % 4) + LANE % 4 + 1 + 0 * SOURCE,
    ),
    "counting_barriers": (
        "x = __syncthreads_count(x > 1.5f) + 100 * __syncthreads_or(t == 3) + 1000 * __syncthreads_and(t < 40);",
        IS_LARGE.sum(axis=(1, 2))[:, None] + 100 + 0 * SOURCE,
    ),
    "atomics": (
        """
        __shared__ unsigned bits, wraps;
        __shared__ int most;
        if (t == 0) bits = wraps = most = 0;
        __syncthreads();
        atomicOr(&bits, 1u << t % 8);
        atomicInc(&wraps, 9);
        atomicMax(&most, t);
        __syncthreads();
        x = bits + 1000 * wraps + 10000 * most;
        """,
        np.full_like(SOURCE, 255 + 4000 + 630000),
    ),
    "declarations": (
        """
        struct Pair { float a, b; };
        static __shared__ Pair pairs[64];  // a comment that says __shared__
        __shared__ alignas(16) wp::vec_t<3, float> points[2][32], *chosen;
        float __shared__ scale;
        if (t == 0) scale = 2, chosen = points[1];
        pairs[t] = {x, -x};
        points[t / 32][lane][2] = x;
        __syncthreads();
        const auto of = [](int i) { return pairs[i].a; };
        x = scale * of(63 - t) + chosen[0][2];
        """,
        2 * SOURCE[:, ::-1] + SOURCE[:, 32:33],
    ),
    "macros_and_control_flow": (
        r"""
        #define EACH(i, n) for (int i = 0; i < (n); ++i)
        #define TWICE(s) do { s; \
            s; } while (0)
        constexpr auto squared = [](int n) { return n * n; };
        float parts[squared(2)] = {
            1, 2,
            3, 4};
        #pragma unroll
        EACH(i, 4) {
            x += parts[i];
        }
        #pragma unroll 2
        for (int i = 0; i < 2; ++i)
            if (i)
                TWICE(x += 1);
            else
                x += 100;
        switch (t % 2) {
        case 0:
            x += 1000;
            break;
        default:
            goto done;
        }
        do
            x += 5000;
        while (x < 0);
        done:
        x += 0.5f;
        """,
        SOURCE + 112.5 + 6000 * (T % 2 == 0),
    ),
    "macros_before_loops": (
        """
        #define UNROLLED _Pragma("unroll 2")
        #define TWICE for (int twice = 0; twice < 2; ++twice)
        WP_PRAGMA_UNROLL
        for (int k = 0; k < 3; ++k) {  // Σ
            x += k;
        }
        UNROLLED
        for (int k = 0; k < 4; ++k) {
            x += 10;
        }
        UNROLLED for (int k = 0; k < 2; ++k) x += 100;
        TWICE
            x += 1000;
        """,
        SOURCE + 2243,
    ),
    "math": (
        "x = max(sqrt(x), 1.2f) + __fdividef(__expf(x), 2) + log1pf(x) + __saturatef(x) + min(t, 5u) + __clz(t + 1);",
        np.maximum(np.sqrt(SOURCE), 1.2)
        + np.exp(SOURCE) / 2
        + np.log1p(SOURCE)
        + 1
        + np.minimum(T, 5)
        + 31
        - np.floor(np.log2(T + 1)),
    ),
    "ptx": (
        r"""
        unsigned own;
        float2 pair;
        asm("mov.u32 %0, %%laneid;" : "=r"(own));
        asm volatile("prefetch.global.L1 [%0];" :: "l"(src.data));
        asm("ld.global.nc.v2.f32 {%0, %1}, [%2+8];" : "=f"(pair.x), "=f"(pair.y) : "l"(src.data));
        asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
        x += own + pair.y;
        """,
        1 / np.sqrt(SOURCE) + LANE + SOURCE[0, 3],
    ),
    "architecture": (
        "#if __CUDA_ARCH__ >= 900\nx = gridDim.x * blockDim.x + blockIdx.x;\n#else\nx = -1;\n#endif",
        192 + np.arange(3)[:, None] + 0 * SOURCE,
    ),
}


@pytest.mark.parametrize("name", SNIPPETS)
def test_snippet_gives_what_cuda_defines(workspace, name):
    code, expected = SNIPPETS[name]
    outcome = execute(workspace, native=code)
    assert not outcome.findings, outcome.text()
    np.testing.assert_allclose(outcome.result, expected, rtol=1e-5)


def test_a_line_that_python_has_filled_in_is_found(workspace):
    helpers = '''
    def make(size):
        declaration = f"__shared__ float cells[{size}];"
        code = f"""
        {declaration}
        if (threadIdx.x < {size} + 1) {{
            cells[threadIdx.x % ({size} + 1)] = {size}.0f;  // fault
        }}
        """

        @wp.func_native(code)
        def fill(): ...

        return fill

    fill = make(16)
    '''
    (finding,) = execute(workspace, body="fill()", helpers=helpers).findings
    assert [place.source.strip()[:5] for place in finding.related[:2]] == ["cells", "fill("]


def test_a_header_takes_its_cuda_branch_or_is_refused(workspace):
    header = workspace.write("own.h", "#ifdef __CUDA_ARCH__\nx = 7;\n#endif\n")
    assert (execute(workspace, native=f'#include "{header}"').result == 7).all()
    header.write_text("__shared__ float cells[64];\n")
    outcome = execute(workspace, native=f'#include "{header}"')
    assert outcome.rules == ["unchecked"] and "__shared__ in an included header" in outcome.text()
