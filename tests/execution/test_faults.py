"""Each kind of fault that execution finds, beside a sound twin that must give the right numbers."""

import numpy as np
import pytest

import smemcheck
from tests.execution.harness import SOURCE, execute, module_text, needs_execution, sides_of

pytestmark = needs_execution
NEXT = np.roll(SOURCE, -1, axis=1)
FIRST = SOURCE[:, :1] + 0 * SOURCE
WARP_SUMS = np.repeat(SOURCE.reshape(-1, 2, 32).sum(axis=2), 32, axis=1)
ZERO = "int(x) - 1"  # of a loaded value, so that the static analysis cannot tell


def case(name, rule, expected, says="", *, quick=False, **parts):
    return pytest.param(rule, expected, says, parts, id=name, marks=() if quick else pytest.mark.slow)


CASES = [
    case(
        "shared_array",
        "data-race",
        NEXT,
        "`__shared__` variable `cells`",
        quick=True,
        native="""
        __shared__ float cells[64];
        cells[t] = x;
        «¦__syncthreads();»
        x = cells[(t + 1) % 64];  // fault
        """,
    ),
    case(
        "global_array",
        "data-race",
        np.roll(SOURCE, -32, axis=1),
        "the array `dst` thread 32 of block 0 writes element [0, 32] thread 0 reads it",
        body="""
        dst[b, t] = x
        «pass¦barrier()»
        y = dst[b, (t + 32) % 64]  # fault
        barrier()
        dst[b, t] = y
        """,
    ),
    case(
        "one_value_from_every_thread_over_what_the_first_reads",
        "data-race",
        np.ones_like(SOURCE),
        body="""
        if t == 0:
            x = dst[b, int(x) - 1] + 1.0
        «pass¦barrier()»
        dst[b, 0] = 1.0  # fault
        barrier()
        dst[b, t] = wp.min(x, 1.0)
        """,
    ),
    case(
        "store_of_the_value_that_is_there_against_an_atomic",
        "data-race",
        np.eye(1, 64) * np.full((3, 1), 64),
        body="""
        if t == 0:
            dst[b, 0] = 0.0  # fault
        «pass¦barrier()»
        wp.atomic_add(dst, b, 0, 1.0)
        """,
    ),
    case(
        "only_the_last_thread_reads_a_counter",
        "data-race",
        np.eye(1, 64) * 64 + np.eye(1, 64, 1) * 64 + 0 * SOURCE,
        body="""
        wp.atomic_add(dst, b, 0, 1.0)
        «pass¦barrier()»
        if t == 63:
            dst[b, 1] = dst[b, 0]  # fault
        """,
    ),
    case(
        "equal_values_and_then_a_read",
        "data-race",
        FIRST,
        native="""
        __shared__ float first;
        first = «x¦wp::index(src, blockIdx.x, 0)»;  // fault
        __ballot_sync(~0u, 1);
        x = first;
        """,
    ),
    case(
        "equal_values_in_the_end",
        "data-race",
        np.eye(1, 64) * FIRST,
        body="""
        dst[b, 0] = 5.0
        dst[b, 0] = «x¦src[b, 0]»  # fault
        """,
    ),
    case(
        "equal_values_in_the_end_and_a_read_too_early",
        "data-race",
        np.eye(1, 64) * FIRST + np.eye(1, 64, 63) * FIRST,
        body="""
        dst[b, 0] = 5.0  # fault
        dst[b, 0] = src[b, 0]
        «pass¦barrier()»
        if t == 63:
            dst[b, t] = dst[b, 0]
        """,
    ),
    case(
        "equal_values_in_the_end_and_a_read_between_them",
        "data-race",
        np.eye(1, 64) * FIRST + np.eye(1, 64, 1) * 5,
        body="""
        dst[b, 0] = 5.0  # fault
        if t == 0:
            dst[b, 1] = «dst[b, 0]¦5.0»
        dst[b, 0] = src[b, 0]
        """,
    ),
    case(
        "only_some_threads_store_the_last_value",
        "data-race",
        np.eye(1, 64) * FIRST,
        body="""
        dst[b, 0] = 5.0  # fault
        if t != «40¦64»:
            dst[b, 0] = src[b, 0]
        """,
    ),
    case(
        "neighbouring_flags",
        "data-race",
        SOURCE + 1,
        native="""
        __shared__ bool flags[64];
        flags[t] = true;
        x += flags[«t ^ 32¦t»];  // fault
        """,
    ),
    case(
        "a_fence_is_no_barrier",
        "data-race",
        NEXT,
        native="""
        __shared__ float cells[64];
        cells[t] = x;
        «__threadfence_block¦__syncthreads»();
        x = cells[(t + 1) % 64];  // fault
        """,
    ),
    case(
        "flag_after_a_fence",
        "data-race",
        SOURCE[:, 63:] + 0 * SOURCE,
        native="""
        __shared__ float value;
        __shared__ volatile int is_ready;
        if (t == 0) is_ready = 0;
        __syncthreads();
        if (t == 63) {
            value = x;  // fault
            «¦__threadfence_block();»
            is_ready = 1;
        }
        while (!is_ready) {}
        x = value;
        """,
    ),
    case(
        "lock",
        "data-race",
        np.full_like(SOURCE, 64),
        native="""
        __shared__ int lock, count;
        if (t == 0) lock = count = 0;
        __syncthreads();
        «¦while (atomicCAS(&lock, 0, 1)) {}»
        count += 1;  // fault
        «¦atomicExch(&lock, 0);»
        __syncthreads();
        x = count;
        """,
    ),
    case(
        "mask_of_a_warp_barrier",
        "data-race",
        SOURCE[:, np.arange(64) ^ 16],
        "within a warp",
        native="""
        __shared__ float cells[64];
        cells[t] = x;
        __syncwarp(«lane < 16 ? 0xffffu : 0xffff0000u¦1u << lane | 1u << (lane ^ 16)»);
        x = cells[t ^ 16];  // fault
        """,
    ),
    case(
        "asynchronous_copy_is_waited_for_after_the_barrier",
        "data-race",
        NEXT,
        "asynchronously writes",
        native=r"""
        __shared__ float cells[64];
        const unsigned to = __cvta_generic_to_shared(cells + t);
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;\n"
                     "cp.async.commit_group;" :: "r"(to), "l"(wp::address(src, blockIdx.x, t)) : "memory");
        «__syncthreads();¦»
        asm volatile("cp.async.wait_group %0;" :: "n"(0));
        «¦__syncthreads();»
        x = cells[(t + 1) % 64];  // fault
        """,
    ),
    case(
        "two_blocks",
        "data-race",
        np.eye(3, 1) * SOURCE[0],
        "blocks of `kernel` race",
        body="dst[0, t] = «x¦src[0, t]»  # fault",
    ),
    case(
        "one_block_clears_what_others_add_to",
        "data-race",
        np.eye(3, 64)[:1] * np.eye(3, 1) * 192,
        "updates it atomically",
        body="""
        if t == 0 and b == «0¦-1»:
            dst[0, 0] = 0.0  # fault
        barrier()
        wp.atomic_add(dst, 0, 0, 1.0)
        """,
    ),
    case(
        "adjoint_of_a_store_by_every_thread",
        "wrong-gradient",
        np.eye(1, 64) + 0 * SOURCE,
        "each takes its gradient",
        backward=True,
        body="""
        if «True¦t == 0»:
            dst[b, 0] = src[b, 0]  # fault
        """,
    ),
    case(
        "barrier_behind_loaded_data",
        "divergent-barrier",
        SOURCE,
        "has passed it by",
        body="""
        if «x¦src[b, 0]» > 1.5:
            barrier()  # fault
        dst[b, t] = x
        """,
    ),
    case(
        "threads_that_return_are_not_waited_for",
        "divergent-barrier",
        SOURCE * (SOURCE > 1.5),
        body="""
        if x <= 1.5:
            «barrier()¦return»  # fault
        barrier()
        dst[b, t] = x
        """,
    ),
    case(
        "vote_that_half_a_warp_misses",
        "divergent-barrier",
        SOURCE + 16 * (np.arange(64) % 32 < 16),
        "only 16 of the lanes",
        native="""
        if (lane < 16)
            x += __popc(__ballot_sync(«~0u¦0xffffu», true));  // fault
        __syncthreads();
        """,
    ),
    case(
        "shuffle_from_a_lane_outside_the_mask",
        "divergent-barrier",
        SOURCE[:, np.arange(64) ^ 1],
        "reads from thread 16",
        native="x = __shfl_xor_sync(lane < 16 ? 0xffffu : 0xffff0000u, x, «16¦1»);  // fault",
    ),
    case(
        "lane_outside_its_own_mask",
        "divergent-barrier",
        SOURCE,
        "is not in the mask",
        native="__syncwarp(«1u¦__activemask()»);  // fault",
    ),
    case(
        "column_into_the_next_row_of_a_tile",
        "tile-overrun",
        FIRST,
        "the tile `grid` thread 0 of block 0 uses index 8 on axis 1",
        quick=True,
        body=f"""
        grid = wp.tile_reshape(wp.tile_load(src[b], shape=64, storage="shared"), shape=(8, 8))
        dst[b, t] = grid[0, {ZERO}« + 8¦»]  # fault
        """,
    ),
    case(
        "pointer_into_the_next_tile",
        "tile-overrun",
        SOURCE + FIRST,
        "the tile `one`",
        helpers="""
        @wp.func_native("return tile.data.ptr[at];")
        def peek(tile: wp.tile[float, 64], at: int) -> float: ...
        """,
        body="""
        one = wp.tile_load(src[b], shape=64, storage="shared")
        other = wp.tile_load(src[b], shape=64, storage="shared")
        dst[b, t] = peek(one, «64¦0») + other[t]  # fault
        """,
    ),
    case(
        "view_at_a_loaded_offset",
        "tile-overrun",
        SOURCE[:, 32:33] + 0 * SOURCE,
        "covers 33 to 64",
        body=f"""
        row = wp.tile_load(src[b], shape=64, storage="shared")
        half = wp.tile_view(row, offset=({ZERO} + «33¦32»,), shape=(32,))  # fault
        dst[b, t] = half[0]
        """,
    ),
    case(
        "push_whose_slot_is_ignored",
        "tile-overrun",
        np.full_like(SOURCE, 64),
        "slots taken",
        body="""
        stack = wp.tile_stack(capacity=«32¦64», dtype=float)
        wp.tile_stack_push(stack, x, x > 0.0)  # fault
        dst[b, t] = float(wp.tile_stack_count(stack))
        """,
    ),
    case(
        "column_into_the_next_row_of_an_array",
        "out-of-bounds",
        SOURCE[:1, 63:] + 0 * SOURCE,
        "the array `src` thread 0 of block 0 uses index 64 on axis 1",
        body="dst[b, t] = src[0, «64¦-1»]  # fault",
    ),
    case(
        "pointer_past_an_array",
        "out-of-bounds",
        SOURCE[2, 63] + 0 * SOURCE,
        "4 B past the end of its 768 B",
        native="x = src.data[«192¦191»];  // fault",
    ),
    case(
        "column_into_the_next_row_of_a_shared_array",
        "out-of-bounds",
        SOURCE,
        "uses index 32, and the length is 32",
        native="""
        __shared__ float cells[2][32];
        cells[«0¦t / 32»][«t¦lane»] = x;  // fault
        x = cells[t / 32][lane];
        """,
    ),
    case(
        "extern_shared_past_the_request",
        "out-of-bounds",
        SOURCE,
        "`extern __shared__`",
        native="extern __shared__ float cells[];\nx = cells[t« + 1¦»];  // fault",
        body="""
        row = wp.tile_load(src[b], shape=64, storage="shared")
        dst[b, t] = native(row[0], src, dst)
        """,
    ),
    case(
        "unwritten_slots_in_a_maximum",
        "uninitialized-read",
        SOURCE[:, :32].max(axis=1, keepdims=True) + 0 * SOURCE,
        "reads element [32]",
        native="""
        __shared__ float cells[64];
        if (t < 32) cells[t] = x;
        __syncthreads();
        float copies[64];
        for (int i = 0; i < 64; ++i)
            copies[i] = cells[i];  // fault
        x = 0;
        for (int i = 0; i < «64¦32» + (int)copies[0] - 1; ++i) x = fmaxf(x, copies[i]);
        """,
    ),
    case(
        "tile_in_the_bytes_of_a_freed_one",
        "uninitialized-read",
        SOURCE + NEXT,
        "the tile `total`",
        helpers="""
        @wp.func
        def following(row: wp.array(dtype=float), t: int):
            cells = wp.tile_load(row, shape=64, storage="shared")
            value = cells[(t + 1) % 64]
            barrier()
            return value

        @wp.func
        def summed(x: float, y: float, t: int):
            total = wp.tile_«empty¦zeros»(shape=64, dtype=float, storage="shared")
            wp.tile_scatter_add(total, t, x + y, x > 0.0)  # fault
            return total[t]
        """,
        body="dst[b, t] = summed(x, following(src[b], t), t)",
    ),
    case(
        "vector_at_an_odd_offset",
        "misaligned-access",
        SOURCE[:, 5:6] + 0 * SOURCE,
        "16-byte pieces",
        native="""
        __shared__ __align__(16) float cells[64];
        cells[t] = x;
        __syncthreads();
        const float4 four = *reinterpret_cast<const float4*>(cells + «5¦4»);  // fault
        x = four.«x¦y»;
        """,
    ),
    case(
        "vector_store_through_a_pointer",
        "misaligned-access",
        SOURCE[:, ::-1],
        "8-byte pieces",
        native="""
        __shared__ __align__(8) float cells[130];
        float2* pairs = (float2*)(cells + «1¦2»);
        pairs[t] = make_float2(x, 0);  // fault
        __syncthreads();
        union { float2 pair; float parts[2]; } last = {pairs[63 - t]};
        x = last.parts[0];
        """,
    ),
    case(
        "aligned_load_at_a_loaded_offset",
        "misaligned-access",
        SOURCE[:, 4:5] + 0 * SOURCE,
        body="""
        column = int(src[b, 0]) + «0¦3»
        part = wp.tile_load(src, shape=(1, 16), offset=(b, column), storage="shared", aligned=True)  # fault
        dst[b, t] = part[0, 0]
        """,
    ),
    case(
        "unknown_instruction",
        "unchecked",
        WARP_SUMS,
        "the PTX `redux.sync.add.s32",
        native="""
        if (x > «0¦5»)
            asm("redux.sync.add.s32 %0, %0, -1;" : "+f"(x));  // fault
        for (int step = 16; step; step /= 2) x += __shfl_xor_sync(~0u, x, step);
        """,
    ),
    case(
        "unknown_function",
        "unchecked",
        1 / np.sqrt(SOURCE),
        "undeclared identifier '__hfma2'",
        native="""
        #if defined(__CUDA_ARCH__)
        x = «__hfma2¦rsqrtf»(x);  // fault
        #endif
        """,
    ),
    case(
        "division_by_zero",
        "unchecked",
        np.ones_like(SOURCE) * 7,
        "divides an integer by zero",
        body=f"dst[b, t] = float(7 // ({ZERO}«¦ + 1»))  # fault",
    ),
]


@pytest.mark.parametrize(("rule", "expected", "says", "parts"), CASES)
def test_fault_and_its_twin(workspace, rule, expected, says, parts):
    faulty, sound = (execute(workspace, **side) for side in sides_of(parts))
    assert rule in {each.rule for each in faulty.marked()}, faulty.text()
    assert says in faulty.text()
    assert not sound.findings, sound.text()
    np.testing.assert_allclose(sound.result, expected, rtol=1e-5)


@pytest.mark.slow
def test_a_fault_that_both_engines_find_is_reported_once_with_its_witness_and_its_fix(workspace):
    body = """
    row = wp.tile_load(src[b], shape=64, storage="shared")
    row[t] = row[(t + 32) % 64]
    dst[b, t] = row[t]
    """
    (finding,) = execute(workspace, body=body).findings
    assert "thread 0 of block 0 writes element [0]" in finding.related[0].message
    assert finding.fix is not None


@pytest.mark.slow
def test_a_static_warning_about_data_goes_when_the_data_is_harmless(workspace):
    body = """
    row = wp.tile_load(src[b], shape=64, storage="shared")
    if x > 0.0:
        row[t] = 2.0 * x
    dst[b, t] = row[t]
    """
    static = smemcheck.analyze(workspace.load(module_text(body)).kernel, 64, dim=3)
    assert [each.rule for each in static.findings] == ["divergent-barrier"]
    assert not execute(workspace, body=body).findings


@pytest.mark.slow
@pytest.mark.parametrize(("has_mathdx", "rules"), [(True, []), (False, ["data-race"])])
def test_a_fallback_keeps_the_barrier_of_the_mathdx_call_that_it_stands_for(workspace, has_mathdx, rules):
    body = """
    lower = wp.tile_diag_add(wp.tile_zeros(shape=(64, 64), dtype=float), wp.tile_full(64, 2.0, dtype=float))
    side = wp.tile_load(src[b], shape=64, storage="shared")
    dst[b, t] = side[63 - t]
    wp.tile_lower_solve_inplace(lower, side)
    """
    helpers = f'wp.set_module_options({{"enable_mathdx_solver": {has_mathdx}}})'
    assert execute(workspace, body=body, helpers=helpers).rules == rules
