"""A fix is written in the style of the file that it goes into."""

import pytest

from smemcheck.engine.fix import Change, write_changes
from smemcheck.fixes.source import Unfixable
from smemcheck.model.remedies import AllOf, Barrier, DenseCopy, DisableBackward, Reserve, ZeroFill
from smemcheck.model.source import Span
from smemcheck.support.errors import UsageError
from tests.fixes.harness import FILE, applied

TEXT = """# A file.
import warp as wp


# Fills the café.
@wp.kernel
def kernel(dst: wp.array(dtype=float)):
    "Größe."
    é = wp.tile_empty(shape=8)  # naïve
    use("é", é[::2])"""
FIXED = """# A file.
import warp as wp


@wp.func_native("WP_TILE_SYNC();", adj_snippet="WP_TILE_SYNC();")
def sync_block(for_adjoint: int = 0): ...


@wp.func
def reserve_shared():
    # Unused on purpose: it makes Warp request bytes that it would leave out.
    wp.tile_zeros(shape=64, dtype=wp.uint8, storage="shared")


# Fills the café.
@wp.kernel(enable_backward=False)
def kernel(dst: wp.array(dtype=float)):
    "Größe."
    reserve_shared()
    é = wp.tile_zeros(shape=8)  # naïve
    view = é[::2]
    dense = wp.tile_zeros(shape=view.shape, dtype=view.dtype, storage="shared")
    wp.tile_assign(dense, view)
    use("é", dense)
    sync_block()"""


def everything(at):
    kernel, call = at("def kernel"), at('use("é", é[::2])')
    empty = at("wp.tile_empty(shape=8)" if "wp." in at("tile_empty").text else "w.tile_empty(shape=8)")
    parts = [Barrier(call, "after"), DenseCopy(call, "t", 1), ZeroFill(empty), Reserve(kernel, 64)]
    return AllOf((*parts, DisableBackward(kernel)))


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(str.encode, id="plain"),
        pytest.param(lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), id="bom-crlf"),
        pytest.param(lambda text: text.replace("\n", "\r").encode(), id="cr"),
        pytest.param(lambda text: text.replace("A file.", "coding: latin-1").encode("latin-1"), id="latin-1"),
        pytest.param(lambda text: text.replace("    ", "\t").encode(), id="tabs"),
        pytest.param(lambda text: text.replace("    ", "  ").replace("wp", "w").encode(), id="alias"),
    ],
)
def test_the_file_keeps_its_form(saved):
    assert applied(saved(TEXT), everything)[0] == saved(FIXED)


def test_warp_is_imported_where_only_names_from_it_are():
    text = "from warp import kernel, tile_empty\n\n@kernel\ndef k():\n    t = tile_empty(8)\n"
    fixed, _ = applied(text.encode(), lambda at: ZeroFill(at("tile_empty(8)")))
    assert fixed.decode() == "import warp as wp\n" + text.replace("tile_empty(8)", "wp.tile_zeros(8)")


def test_a_helper_goes_inside_a_factory_that_imports_warp_itself():
    text = "def make():\n    import warp\n\n    @warp.kernel\n    def k():\n        use(1)\n"
    fixed, _ = applied(text.encode(), lambda at: Barrier(at("use(1)"), "before"))
    assert '    import warp\n\n    @warp.func_native("' in fixed.decode()


def test_two_barriers_share_one_helper():
    text = "import warp as wp\n@wp.func\ndef f():\n    one(1)\n@wp.kernel\ndef k():\n    two(2)\n"
    fixed, _ = applied(
        text.encode(), lambda at: AllOf((Barrier(at("two(2)"), "after"), Barrier(at("one(1)"), "after")))
    )
    assert (fixed.count(b"func_native"), fixed.count(b"    sync_block()\n")) == (1, 2)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("@wp.kernel()", "@wp.kernel(enable_backward=False)"),
        ("@wp.kernel(enable_backward=GRAD)", "@wp.kernel(enable_backward=False)"),
        (
            '@wp.kernel(\n    module="unique",  # own\n)',
            '@wp.kernel(\n    enable_backward=False,\n    module="unique",  # own\n)',
        ),
    ],
)
def test_the_backward_pass_is_switched_off_in_any_decorator(before, after):
    rest = "\ndef k():\n    pass\n"
    assert applied((before + rest).encode(), lambda at: DisableBackward(at("def k"))) == (
        (after + rest).encode(),
        False,
    )


def test_a_line_that_is_not_the_analysed_one_gets_no_edit():
    with pytest.raises(Unfixable, match="not the one that was analysed"):
        applied(TEXT.encode(), lambda _: Barrier(Span(FILE, 9, "    other = 1"), "before"))


def test_one_file_that_changed_meanwhile_stops_every_write(tmp_path):
    first, second = tmp_path / "first.py", tmp_path / "second.py"
    first.write_bytes(b"old")
    second.write_bytes(b"saved meanwhile")
    with pytest.raises(UsageError, match="changed while"):
        write_changes({str(path): Change(b"old", b"new") for path in (first, second)})
    assert (first.read_bytes(), second.read_bytes()) == (b"old", b"saved meanwhile")
