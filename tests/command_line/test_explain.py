import html.parser

import pytest

import smemcheck
from smemcheck.backends.protocol import LiveKernel
from smemcheck.config.settings import Settings
from smemcheck.engine.guard import analyze_live
from smemcheck.model.gpus import find_gpu
from smemcheck.model.memory_map import rewrites
from tests.support import CASES, FACTORY, RELEASE

HEADER = """
import warp as wp

@wp.kernel(enable_backward=False)
def kernel(a: wp.array2d(dtype=float), b: wp.array2d(dtype=float)):
"""
LOAD = 'wp.tile_load(a, shape=(16, 16), storage="shared")'
# By kind: a kernel's body, and the same after the rewrite.
REWRITES = {
    "in-place": (
        f"m = {LOAD}; wp.tile_store(b, wp.tile_cholesky(m))",
        f"m = {LOAD}; wp.tile_cholesky_inplace(m); wp.tile_store(b, m)",
    ),
    "accumulate": (
        f"m = {LOAD}; total = {LOAD}; total += wp.tile_matmul(m, m); wp.tile_store(b, total)",
        f"m = {LOAD}; total = {LOAD}; wp.tile_matmul(m, m, total); wp.tile_store(b, total)",
    ),
    "alias": (f"m = {LOAD}; same = m; wp.tile_store(b, same)", f"m = {LOAD}; wp.tile_store(b, m)"),
    "loop": (f"for _ in range(4): wp.tile_store(b, {LOAD})", f"for _ in range(a.shape[0]): wp.tile_store(b, {LOAD})"),
}


def model_of(workspace, source):
    (model,) = analyze_live(LiveKernel(workspace.load(source).kernel, None, None), Settings(compile="never")).kernels
    return model


@pytest.mark.parametrize("kind", REWRITES)
def test_each_suggested_rewrite_saves_what_it_says(workspace, kind):
    if kind == "in-place" and RELEASE < (1, 11):
        pytest.skip("this Warp has no in-place solvers")
    before, after = (f"{HEADER}    {body}\n" for body in REWRITES[kind])
    (rewrite,) = rewrites(model := model_of(workspace, before))
    assert (rewrite.kind, rewrite.saves) == (
        kind,
        model.forward.requested - model_of(workspace, after).forward.requested,
    )


def test_no_rewrite_that_would_destroy_a_tile_still_in_use(workspace):
    source = f"{HEADER}    m = {LOAD}; wp.tile_store(b, wp.tile_cholesky(m)); wp.tile_store(a, m)\n"
    assert rewrites(model_of(workspace, source)) == []


def test_the_map_says_why_and_how_much_is_live(workspace):
    text = workspace.run("explain", CASES / "return_then_matmul.py", "--compile", "never").stdout
    assert "moved there by wp.tile_matmul on line" in text
    assert "the result of wp.tile_matmul is shared" in text
    assert "Call chain at the peak: kernel" in text
    report = workspace.report("explain", CASES / "limit_short_lived_tiles.py", "--compile", "never")
    assert (report["maps"][0]["forward"]["live"], report["maps"][0]["rewrites"][0]["kind"]) == (32_768, "loop")


def test_shedding_the_stated_bytes_gains_exactly_one_block(workspace):
    workspace.write("lib.py", FACTORY)
    room = workspace.report("explain", "lib:make", "n=10000", "--gpu", "sm_86", "--block-dim", "64")["maps"][0][
        "forward"
    ]["gpus"]
    gpu, shed = find_gpu("sm_86"), room["sm_86"]["shed_for_one_more"]
    assert room["sm_86"]["blocks_per_sm"] == 2  # 100 KiB over 40,256 B and the reserved 1,024 B
    assert (gpu.blocks_per_sm(40_256 - shed), gpu.blocks_per_sm(40_256 - shed + 1)) == (3, 2)


def test_the_page_is_self_contained_and_user_text_stays_text(workspace):
    attack = '<script src="x">alert(1)</script>'
    workspace.write("<b>.py", f"{HEADER}    wp.tile_store(b, {LOAD})  # {attack}\n")
    workspace.run("explain", "<b>.py", "--html", "map.html")
    tags, texts = set(), []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *(name for name, _ in attributes)])
    parser.handle_data = texts.append
    parser.feed((workspace.folder / "map.html").read_text())
    assert not tags & {"script", "b", "src", "href"}
    assert attack in "".join(texts)
    assert "1,024 B" in texts


@pytest.mark.skipif(RELEASE < (1, 11), reason="this Warp has no in-place solvers")
@pytest.mark.parametrize("solve", ["tile_cholesky_solve", "tile_lower_solve", "tile_upper_solve"])
def test_each_in_place_solve_saves_what_it_says(workspace, solve):
    start = f"{HEADER}    m = {LOAD}; y = {LOAD}\n"
    (rewrite,) = rewrites(model_of(workspace, f"{start}    wp.tile_store(b, wp.{solve}(m, y))\n"))
    after = workspace.load(f"{start}    wp.{solve}_inplace(m, y); wp.tile_store(b, y)\n")
    assert f"wp.{solve}_inplace" in rewrite.text
    assert smemcheck.analyze(after.kernel).kernels[0].forward.requested == 3 * 1024 - rewrite.saves


def test_the_module_option_that_stops_unrolling_shrinks_the_request(workspace):
    module = workspace.load(f"{HEADER}    {REWRITES['loop'][0]}\n\nwp.set_module_options({{'max_unroll': 0}})\n")
    assert smemcheck.analyze(module.kernel).kernels[0].forward.requested == 1024


@pytest.mark.slow
def test_static_memory_counts_towards_the_blocks_per_sm(workspace):
    workspace.write(
        "a.py",
        """
        import warp as wp

        @wp.kernel(enable_backward=False)
        def hits(tree: wp.uint64, low: wp.vec3, dst: wp.array(dtype=int)):
            walk = wp.bvh_query_aabb(tree, low, low + wp.vec3(0.5))
            box = int(0)
            while wp.bvh_query_next(walk, box):
                dst[wp.tid()] = box
        """,
    )
    report = workspace.report("explain", "a.py", "--gpu", "sm_86", "--block-dim", "256")
    assert report["kernels"][0]["forward"]["gpus"]["sm_86"]["static"] >= 32_768
    assert report["maps"][0]["forward"]["gpus"]["sm_86"]["blocks_per_sm"] <= 3
