from importlib import metadata
from pathlib import Path

import pytest

from tests.ptx.harness import analyze

SOURCES = Path(__file__).parent / "sources"


@pytest.fixture(scope="module")
def include():
    try:
        return (str(metadata.distribution("nvidia-cutlass").locate_file("cutlass_library/source/include")),)
    except metadata.PackageNotFoundError:
        pytest.skip("the nvidia-cutlass package, which holds the headers, is not installed")


@pytest.mark.parametrize("build", ["-O3", "-G"])
def test_a_cute_kernel_that_copies_its_tma_object_is_flagged_on_its_own_lines(include, build):
    result = analyze(SOURCES / "cute_tile.cu", include=include, define=("COPY_THE_ATOM",), nvcc_flags=(build,))
    assert result.verdict == ["local-tensor-map"]
    copy, use = result.findings[0].related
    assert copy.source.strip() == "auto tma = params.tma;"
    assert use.source.strip().startswith("copy(tma.with(arrived)")


@pytest.mark.parametrize("build", ["-O3", "-G"])
def test_a_cute_kernel_that_takes_a_reference_is_clean(include, build):
    result = analyze(SOURCES / "cute_tile.cu", include=include, nvcc_flags=(build,))
    assert (result.kernel.name, result.verdict) == ("first_tile", [])


def test_a_hopper_gemm_raises_no_false_alarm(include):
    source = SOURCES / "cutlass_gemm.cu"
    # The most that sm_90 allows, so that only `needed` is under test.
    result = analyze(source, gpus=["sm_90"], include=include, dynamic_bytes={"device_kernel": 232448})
    assert (result.verdict, result.notes) == ([], [])
    assert 0 < result.kernel.forward.needed <= 230400  # its SharedStorageSize
    assert result.kernel.span.file == str(source)
