import json
from pathlib import Path

import gluon_kernels
import kernels
import launches
import matmuls
import msgspec
import pytest
import torch
import triton
from attention import attend
from triton.backends.compiler import GPUTarget

from smemcheck.backends.triton import compiler
from smemcheck.model.outcome import AnyKernel

MEASURED = json.loads(Path(launches.__file__).with_name("expected.json").read_text())


def halves(*shape):
    return torch.empty(shape, dtype=torch.half, device="cuda")


def gemm(tm, tn, tk, kernel=launches.gemm_for, **options):
    x = halves(512, 512)
    return kernel[(1, 1)](x, x, x, *[512] * 6, TM=tm, TN=tn, TK=tk, **options)


@pytest.mark.skipif(triton.__version__ != MEASURED["triton"], reason="measured with another Triton")
def test_every_figure_measured_on_an_h100(dry):
    with dry() as seen:
        names = [
            name for name, kernel, grid, args, options, *_ in launches.cases("cuda") if kernel[grid](*args, **options)
        ]
    found = {}
    for name, row in zip(names, seen.kernels, strict=True):
        alone = type(seen)(seen.settings)
        alone.add(row)
        found[name] = {"shared": row.forward.needed, "out_of_resources": bool(alone.over_limit)}
        assert row.forward.requested == row.forward.needed
    assert found == MEASURED["cases"] and not seen.escapes


def attention():
    q = halves(512, 64)
    launches.attend[(8,)](q, q, q, q, 512, 0.1, TQ=64, TKV=64, D=64, num_stages=2)


def descriptors(split=False):
    matmuls.multiply_by_descriptor(halves(256, 256), halves(256, 256), halves(256, 256), split=split)


@pytest.mark.parametrize(
    ("gpu", "program"),
    [
        ("sm_80", attention),
        ("sm_86", descriptors),
        ("sm_90", attention),
        ("sm_90", descriptors),
        ("sm_90", lambda: gluon_kernels.staged[(1,)](*torch.empty(2, 1024, device="cuda"), 1024, 1024)),
        ("sm_100", attend),
        ("sm_100", lambda: descriptors(split=True)),
        ("sm_120", lambda: gemm(64, 64, 32)),
    ],
)
def test_stopping_early_agrees_with_the_full_compile(dry, monkeypatch, gpu, program):
    with dry(gpu, compile="always") as full:
        program()
    monkeypatch.delattr(compiler, "compile_in_full")
    with dry(gpu, cache=False) as early:
        program()
    assert early.kernels == full.kernels and all(each.forward.needed for each in early.kernels)


def test_options_that_act_after_the_allocation_get_a_full_compile(dry, tmp_path):
    with dry() as seen:
        replacement = tmp_path / "larger.ttgir"
        replacement.write_text(gemm(64, 64, 32, num_stages=4).asm["ttgir"])
        gemm(64, 64, 32, num_stages=2)
        gemm(64, 64, 32, num_stages=2, ir_override=str(replacement))
    larger, smaller, overridden = (each.forward.needed for each in seen.kernels)
    assert overridden == larger > smaller
    with dry(compile="never", gaps=1) as seen:
        gemm(128, 64, 32, num_ctas=2)
    assert seen.kernels[0].forward.needed is None and "full compile" in seen.all_gaps[0].message


def test_a_row_describes_its_launch(dry):
    with dry("sm_86") as seen:
        gemm(64, 64, 32, num_warps=8)
    (row,) = seen.kernels
    assert row.arguments == {"TM": 64, "TN": 64, "TK": 32, "num_warps": 8, "num_stages": 3}
    assert (row.name, row.backend, row.block_dim, row.only_gpus) == ("gemm_for", "triton", 256, ("sm_86",))
    assert row.span.text.startswith("def gemm_for") and row.launch.file == __file__
    assert row.overload.startswith("X=*fp16:16, ")


def test_rows_survive_the_trip_from_a_worker(dry):
    with dry() as seen:
        kernels.excused[(1,)](halves(1))
    assert seen.escapes and seen.kernels[0].ignores == ("out-of-bounds",)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(seen.kernels), type=list[AnyKernel]) == seen.kernels


def test_a_plain_launch_over_the_limit_is_an_error_and_the_program_goes_on(dry):
    with dry("sm_86") as seen:
        gemm(128, 128, 64, num_warps=8, num_stages=6)
        gemm(64, 64, 32)
    (finding,) = seen.over_limit
    assert (finding.severity, finding.gpu, len(seen.kernels)) == ("error", "sm_86", 2)
    assert f"{seen.kernels[0].forward.needed:,} B" in finding.message and "101,376 B" in finding.message


def test_tensor_memory_is_a_limit_of_its_own(dry):
    with dry("sm_100") as seen:
        kernels.two_products[(1,)](halves(512, 16), halves(256, 256), 2, num_warps=8, num_stages=1)
    (finding,) = seen.over_limit
    assert seen.kernels[0].specialization.tensor_memory == 1024
    assert finding.severity == "error" and "1,024 columns of tensor memory" in finding.message


def test_warming_up_alone_is_a_warning_and_a_launch_after_it_an_error(dry):
    options = {"R": 256, "C": 256, "num_warps": 16}
    for launched, severity in ((False, "warning"), (True, "error")):
        with dry() as seen:
            compiled = launches.flip.warmup(torch.float32, torch.float32, grid=(1,), **options)
            compiled._init_handles()
            assert compiled.metadata.shared == 262144 and compiled.n_regs > 0
            if launched:
                compiled[(1, 1, 1)](halves(2**17).view(torch.float32), halves(2**17 - 2).view(torch.float32), 256, 256)
        assert len(seen.kernels) == 1 and [each.severity for each in seen.over_limit] == [severity]
        assert seen.distances == ({"Y": 4} if launched else {}) and seen.noted("registers")


def test_ahead_of_time_compiles(dry):
    source = triton.compiler.ASTSource(kernels.shifted, {"X": "*fp32", "Y": "*fp32", "by": "i32"})
    with dry() as seen:
        triton.compile(source)
        assert "sm_80" in triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["ptx"]
    assert [each.name for each in seen.kernels] == ["shifted"] and seen.noted("another GPU")


def test_a_kernel_that_does_not_compile_is_a_gap_at_its_line(dry):
    with dry(gaps=1) as seen:
        kernels.copy[(1,)](halves(8), halves(8), 8, BLOCK=100)
        kernels.copy[(1,)](halves(8), halves(8), 8)
    assert [each.forward.needed for each in seen.kernels] == [None, 0]
    assert "power of 2" in seen.all_gaps[0].message and "tl.arange" in seen.all_gaps[0].span.text


@pytest.mark.parametrize("gpu", ["cpu", "sm_61"])
def test_a_target_that_triton_lacks_is_a_gap(dry, gpu):
    with dry(gpu, gaps=1) as seen:
        kernels.copy[(1,)](torch.ones(8), torch.ones(8), 8)
    assert not seen.kernels and gpu in seen.gaps[0].message


def test_the_cache_gives_the_same_rows_and_is_not_used_when_off(dry, monkeypatch, tmp_path):
    monkeypatch.setenv("SMEMCHECK_CACHE_DIR", str(tmp_path))
    with dry(cache=False) as uncached:
        gemm(64, 64, 32)
    assert not list(tmp_path.iterdir())
    with dry():
        gemm(64, 64, 32)
    monkeypatch.delattr(compiler.Compilation, "_measure_early")
    with dry() as cached:
        gemm(64, 64, 32)
    assert cached.kernels == uncached.kernels
