"""The count of a block, on PTX that is small enough to count by hand."""

import pytest

from smemcheck.backends.cuda.counting import block
from smemcheck.backends.cuda.ptx.module import read_module
from smemcheck.backends.cuda.trace.kernel import Given

MODULE = """
.version 8.0
.target sm_90
.address_size 64
.extern .shared .align 16 .b8 cells[];
.visible .entry kernel(.param .u32 count, .param .u64 data) {{
    mov.u32 %t, %tid.x;
    mov.u32 %base, cells;
    mad.lo.s32 %row, %t, 4, %base;
    mad.lo.s32 %column, %t, 128, %base;
    ld.param.u32 %n, [count];
    ld.param.u64 %data, [data];
    ld.global.u32 %loaded, [%data];
    {}
    ret;
}}
"""
LOOP = """
    mov.u32 %i, 0;
again:
    ld.shared.f32 %x, [%column];
    add.s32 %i, %i, 1;
    setp.lt.s32 %p, %i, {};
    @%p bra again;
"""


def counted(body, count=5):
    module = read_module(MODULE.format(body))
    arguments = {0: dict(enumerate(count.to_bytes(4, "little"))), 1: dict(enumerate((1 << 40).to_bytes(8, "little")))}
    return block.count_block(module, module.functions["kernel"], Given(8192, (1, 1, 1), (64, 1, 1), arguments), 0)


def totals(body):
    uses = counted(body).tally.shared_uses()
    return sum(each.wavefronts for each in uses), sum(each.ideal for each in uses)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("ld.shared.f32 %x, [%row];", (2, 2)),
        ("st.shared.f32 [%column+4], %x;", (64, 2)),
        ("setp.lt.s32 %p, %t, 40; @%p ld.shared.f32 %x, [%column];", (40, 2)),
        ("cvt.u64.u32 %wide, %column; cvta.shared.u64 %any, %wide; ld.f32 %x, [%any];", (64, 2)),
        (LOOP.format("%n"), (5 * 64, 5 * 2)),
        # Each thread makes as many iterations as its number, and at least one.
        (LOOP.format("%t"), (1 + sum(range(64)), 31 + 63)),
        ("st.shared.u32 [%row], %column; ld.shared.u32 %kept, [%row]; ld.shared.f32 %x, [%kept];", (68, 6)),
        ("shfl.sync.idx.b32 %first, %column, 0, 31, -1; ld.shared.f32 %x, [%first];", (2, 2)),
        (
            "setp.lt.s32 %p, %t, 3; vote.sync.any.pred %q, %p, -1; @%q ld.shared.f32 %x, [%column];",
            (32, 1),
        ),
        (
            """st.shared.u32 [cells], 0; atom.shared.add.u32 %slot, [cells], 1;
            mad.lo.s32 %at, %slot, 8, %base; st.shared.f32 [%at], %x;""",
            (2 + 2 + 4, 6),
        ),
        (
            """ld.shared.v4.f32 {%a, %b, %c, %d}, [%column]; ld.shared.f32 %e, [%column+16];
            ld.shared.v2.f32 {%f, %g}, [%column+24]; ld.shared.f32 %h, [%column+20];""",
            (2 * 64, 2 * 8),
        ),
        ("ld.shared.f32 %a, [%column]; ld.shared.f32 %b, [%column+4];", (64, 4)),
        ("ld.shared.f32 %a, [%column+4]; ld.shared.f32 %b, [%column+8];", (128, 4)),
        (
            """st.shared.u32 [%row], 0; ld.shared.u16 %a, [%column+256]; ld.shared.u16 %b, [%column+258];
            ld.shared.u32 %counter, [%row];""",
            (2 + 64 + 2, 6),
        ),
        # The pair is aligned on every other iteration only.
        (
            LOOP.format(2).replace(
                "[%column];", "[%column]; ld.shared.f32 %y, [%column+4]; add.s32 %column, %column, 4;"
            ),
            (256, 8),
        ),
    ],
)
def test_wavefronts(body, expected):
    assert totals(body) == expected
    tally = counted(body).tally
    assert not (tally.has_loaded_address or tally.has_loaded_branch or tally.has_loaded_count)


def test_a_loaded_count_is_assumed_and_the_code_after_its_loop_is_counted_once():
    body = LOOP.format("%loaded") + "st.shared.f32 [%row], %x;"
    assert totals(body)[0] == block.ASSUMED_ITERATIONS * 64 + 2
    assert counted(body).tally.has_loaded_count


def test_a_loaded_index_is_assumed_to_cause_no_conflict():
    body = "mad.lo.s32 %at, %loaded, 128, %column; ld.shared.f32 %x, [%at];"
    assert totals(body) == (2, 2)
    assert counted(body).tally.has_loaded_address


def test_a_count_that_reaches_its_limit_says_so(monkeypatch):
    monkeypatch.setattr(block, "MOST_STEPS", 200)
    assert counted(LOOP.format("%n"), count=10).is_complete
    assert not counted(LOOP.format("%n"), count=10**9).is_complete
