"""An access that goes wrong only in a middle block, a late iteration or a deep call is found or left unchecked."""

import pytest

from smemcheck.backends.cuda.trace import kernel
from tests.ptx.harness import analyze

SOURCE = """
__device__ __noinline__ int down(volatile int* cells, int depth) {
    cells[depth] = 1;
    return depth > 8 ? 0 : down(cells, depth + 1) * cells[0];
}
#define KERNEL(name, body) __global__ void name() { __shared__ volatile int cells[64]; body }
#define LOOP _Pragma("unroll 1") for (int i = 0; i < 500; ++i)
KERNEL(block, cells[threadIdx.x + (blockIdx.x == 37)] = 1;)
KERNEL(block_ok, cells[(threadIdx.x + blockIdx.x) % 64] = 1;)
KERNEL(iteration, LOOP cells[threadIdx.x + (i == 300)] = 1;)
KERNEL(iteration_ok, LOOP cells[(threadIdx.x + i) % 64] = 1;)
KERNEL(recursion, down(cells, 0);)
void go() {
    block<<<100, 64>>>();
    block_ok<<<100, 64>>>();
    iteration<<<1, 64>>>();
    iteration_ok<<<1, 64>>>();
    recursion<<<1, 1>>>();
}
"""
NAMES = ("block", "block_ok", "iteration", "iteration_ok", "recursion")


@pytest.mark.parametrize(
    ("steps", "verdicts"),
    [(kernel._SEARCH_STEPS, [["out-of-bounds"], [], ["out-of-bounds"], [], ["unchecked"]]), (50, [["unchecked"]] * 5)],
)
def test_what_lies_past_a_sample(tmp_path, monkeypatch, steps, verdicts):
    monkeypatch.setattr(kernel, "_SEARCH_STEPS", steps)
    (tmp_path / "k.cu").write_text(SOURCE)
    result = analyze(tmp_path / "k.cu")
    assert [result.about(name).verdict for name in NAMES] == verdicts
