import warp as wp

import smemcheck
from tests.support import rules


def test_a_struct_counts_with_its_padding(workspace):
    kernel = workspace.load("""
        import warp as wp

        @wp.struct
        class Particle:
            alive: wp.uint8
            mass: wp.float64
            kind: wp.int16

        @wp.kernel(enable_backward=False)
        def kernel(src: wp.array(dtype=Particle)):
            wp.tile_store(src, wp.tile_load(src, shape=5, storage="shared"))
    """).kernel
    report = smemcheck.analyze(kernel, 32)
    assert (report.ok, report.kernels[0].forward.needed) == (True, 128)  # 5 * 24, aligned to 16


def test_a_graph_50_deep_in_which_each_helper_calls_the_next_twice(workspace):
    helper = """
@wp.func
def level_{depth}(a: wp.array(dtype=float)):
    wp.tile_store(a, wp.tile_load(a, shape=4, storage="shared"))
    {below}
    {below}
"""
    levels = [helper.format(depth=depth, below=f"level_{depth - 1}(a)" if depth else "pass") for depth in range(50)]
    kernel = "\n@wp.kernel\ndef kernel(a: wp.array(dtype=float)):\n    level_49(a)\n"
    report = smemcheck.analyze(workspace.load("import warp as wp\n" + "".join(levels) + kernel).kernel, 32)
    assert (report.kernels[0].forward.needed, report.kernels[0].backward.needed, report.ok) == (800, 1600, True)


def test_an_offset_that_a_condition_rules_out_is_no_fault(workspace):
    source = """
        import warp as wp

        @wp.kernel(enable_backward=False)
        def kernel(a: wp.array(dtype=float), count: int):
            row = wp.tile_load(a, shape=32, storage="shared")
            for k in range(4):
                if k < count:
                    wp.tile_store(a, wp.tile_view(row, offset=(k * 8 + 4,), shape=(8,)))
    """
    assert smemcheck.analyze(workspace.load(source).kernel, 32).ok
    unguarded = source.replace("if k < count:\n                    ", "")
    assert rules(smemcheck.analyze(workspace.load(unguarded).kernel, 32)) == ["tile-overrun"]


def test_a_factorys_later_kernels_are_built_with_no_more_company_than_its_earlier_ones(workspace):
    """`wp.static` cannot be evaluated for a loop's variable before a build, so it counts the builds."""
    module = workspace.load("""
        import warp as wp

        builds = []

        def counted(iteration):
            builds.append(iteration)
            return 0

        @wp.func
        def load(a: wp.array(dtype=float)):
            return wp.tile_load(a, shape=64)

        def make(n, views=False):
            @wp.kernel(enable_backward=False)
            def kernel(a: wp.array(dtype=float)):
                row = load(a)
                if wp.static(views):
                    wp.tile_store(a, wp.tile_view(row, (0,), (8,)))
                for iteration in range(1):
                    wp.tile_store(a, wp.tile_load(a, shape=n, offset=wp.static(counted(iteration)), storage="shared"))

            return kernel
    """)
    kept, cost = [], {}
    with smemcheck.dry_run("sm_90", compile="never") as launches:
        for n in range(1, 21):
            kept.append(module.make(4 * n, views=n == 5))
            module.builds.clear()
            wp.launch_tiled(kept[-1], dim=1, inputs=[wp.zeros(128)], block_dim=32)
            cost[n] = len(module.builds)
    assert 0 < cost[20] == cost[10]
    # The one kernel that moves the helper's tile to shared memory is never left out.
    needed = {row.arguments["n"]: row.forward.needed - 4 * row.arguments["n"] for row in launches.report().kernels}
    assert (needed[16], needed[80] >= 256) == (0, True)
