"""What a module's options, and the C++ that comes with them, do to its verdict."""

import pytest
import warp as wp

import smemcheck
from tests.support import RELEASE, rules

pytestmark = pytest.mark.slow

DEBUG = """
import warp as wp

wp.set_module_options({{"mode": "{mode}", "enable_backward": False}})

@wp.kernel
def large(a: wp.array(dtype=float)):
    wp.tile_store(a, wp.tile_load(a, shape={length}, storage="shared"))

@wp.kernel
def scan(a: wp.array(dtype=float)):
    wp.tile_store(a, wp.tile_scan_inclusive(wp.tile_load(a, shape=5000, storage="shared")))
"""
SCAN = """
import warp as wp

@wp.kernel(enable_backward=False)
def kernel(a: wp.array(dtype=float)):
    wp.tile_store(a, wp.tile_scan_inclusive(wp.tile_load(a, shape=12500)))
"""
EXTERNAL = """
import warp as wp
from warp.experimental.build import add_builtin

options = wp.ModuleBuildOptions(extra_cuda_preamble='#include "outer.h"', extra_cuda_include_dirs=[{folder!r}])
wp.set_module_options({{"enable_backward": False, "extra_build_options": options}})
spread = add_builtin("smemcheck_spread", {{"x": float}}, float, native_name="mine::spread")

@wp.func
def helper(x: float):
    return spread(x)

@wp.kernel
def calls(a: wp.array(dtype=float)):
    a[0] = helper(a[1])

@wp.kernel
def does_not_call(a: wp.array(dtype=float)):
    a[0] = a[1]
"""


def on(gpu, report):
    return report.kernels[0].forward.gpus[gpu]


def test_in_debug_mode_a_kernel_pays_for_its_siblings_static_memory(workspace):
    def analyzed(mode, length):
        return smemcheck.analyze(workspace.load(DEBUG.format(mode=mode, length=length)).large, 64, ["sm_86"])

    for report in (analyzed("release", 22_000), analyzed("debug", 19_000)):
        assert (report.ok, on("sm_86", report).fits_certain, on("sm_86", report).static_exact) == (True, True, False)
    report = analyzed("debug", 22_000)
    assert rules(report) == ["over-limit"]
    assert 20_000 < on("sm_86", report).static < 20_500


@pytest.mark.skipif(RELEASE < (1, 12), reason="the setting is newer")
def test_warps_setting_lifts_the_static_cap_and_the_targets_name_does_not(workspace, monkeypatch):
    kernel, block_dim = workspace.load(SCAN).kernel, 1024  # few registers a thread make for a short compile
    assert rules(smemcheck.analyze(kernel, block_dim, ["sm_90a"])) == ["over-limit"]
    monkeypatch.setattr(wp.config, "cuda_arch_suffix", "a")
    report = smemcheck.analyze(kernel, block_dim, ["sm_90"], compile="always")
    assert (on("sm_90", report).fits, on("sm_90", report).static_exact) == (True, True)
    assert on("sm_90", report).static > 50_000
    assert not on("sm_86", smemcheck.analyze(kernel, block_dim, ["sm_86"], compile="never")).fits_certain


@pytest.mark.skipif(RELEASE < (1, 20), reason="external builtins are newer")
class TestExternalBuiltins:
    @pytest.fixture
    def with_body(self, workspace):
        def load(body):
            workspace.write("include/outer.h", '#include "nested/inner.h"\n')
            code = f"namespace mine {{ inline CUDA_CALLABLE float spread(float x) {{ {body} return x; }} }}\n"
            workspace.write("include/nested/inner.h", code)
            return workspace.load(EXTERNAL.format(folder=str(workspace.folder / "include")))

        return load

    def test_one_that_allocates_is_unchecked_where_it_is_called(self, with_body):
        module = with_body("auto t = wp::tile_alloc_empty<float, wp::tile_shape_t<8>, wp::tile_stride_t<1>, false>();")
        (finding,) = smemcheck.analyze(module.calls, 64, ["sm_86"], compile="never").findings
        assert finding.severity == "unchecked"
        assert "`smemcheck_spread`" in finding.message
        assert smemcheck.analyze(module.does_not_call, 64, ["sm_86"]).ok

    def test_its_static_memory_counts_and_follows_its_header(self, with_body):
        body = "__shared__ float s[{}]; s[threadIdx.x] = x; __syncthreads(); x = s[(int)x];"
        module = with_body(body.format(13_000))
        assert rules(smemcheck.analyze(module.calls, 64, ["sm_86"])) == ["over-limit"]
        with_body(body.format(100))
        assert on("sm_86", smemcheck.analyze(module.calls, 64, ["sm_86"])).static == 400


def test_a_snippets_header_that_allocates_is_unchecked(workspace):
    header = workspace.write("scratch.h", "float* scratch = (float*)wp::tile_shared_storage_t::alloc(64);\n")
    source = f"""
        import warp as wp

        @wp.func_native('#include "{header.as_posix()}"')
        def take(): ...

        @wp.kernel(enable_backward=False)
        def kernel():
            take()
    """
    (finding,) = smemcheck.analyze(workspace.load(source).kernel, 64, ["sm_86"], compile="never").findings
    assert (finding.severity, "a header that it includes" in finding.message) == ("unchecked", True)
