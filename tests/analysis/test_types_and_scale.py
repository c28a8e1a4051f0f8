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
