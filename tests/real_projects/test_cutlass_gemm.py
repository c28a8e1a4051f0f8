"""A Hopper GEMM as CUTLASS builds it. Needs nvcc and the nvidia-cutlass package, which holds the headers."""

from importlib import metadata

from tests.ptx.harness import analyze
from tests.support import ROOT

SOURCE = ROOT / "tests/cuda_toolchain/sources/cutlass_gemm.cu"


def test_it_raises_no_false_alarm():
    include = str(metadata.distribution("nvidia-cutlass").locate_file("cutlass_library/source/include"))
    # The most that sm_90 allows, so that only `needed` is under test.
    result = analyze(SOURCE, gpus=["sm_90"], include=(include,), dynamic_bytes={"device_kernel": 232448})
    assert (result.verdict, result.notes) == ([], [])
    assert 0 < result.kernel.forward.needed <= 230400  # its SharedStorageSize
    assert result.kernel.span.file == str(SOURCE)
