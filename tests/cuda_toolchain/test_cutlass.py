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


def test_a_cute_kernel_that_copies_its_tma_object_is_flagged_on_its_own_lines(include):
    result = analyze(SOURCES / "cute_tile.cu", include=include, define=("COPY_THE_ATOM",))
    assert result.verdict == ["local-tensor-map"]
    copy, use, _ = result.findings[0].related
    assert copy.source.strip() == "auto tma = params.tma;"
    assert use.source.strip().startswith("copy(tma.with(arrived)")


def test_a_cute_kernel_that_takes_a_reference_is_clean_in_a_debug_build(include):
    result = analyze(SOURCES / "cute_tile.cu", include=include, nvcc_flags=("-G",))
    assert (result.kernel.name, result.verdict) == ("first_tile", [])
