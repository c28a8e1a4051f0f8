"""The table of tile builtins, against those of the installed Warp."""

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.frontend import builtins, defects
from smemcheck.ir.builtin import EVERY_TILE, HIDDEN, RESULT
from smemcheck.ir.values import TileType
from tests.support import NEWEST_MEASURED, WARP

TABLE = builtins.TABLE
INSTALLED = internals.context.builtin_functions
TILES = (TileType("float32", 4, (8, 8), (8, 1), shared=True, owner=True),) * 2


def overloads_of(function):
    return getattr(function, "overloads", [function])


def takes_a_tile(function):
    kinds = [kind for overload in overloads_of(function) for kind in overload.input_types.values()]
    return any(isinstance(kind, (internals.Tile, internals.TileStack)) for kind in kinds)


def test_every_builtin_on_tiles_is_described():
    on_tiles = {name for name, function in INSTALLED.items() if "tile" in name or takes_a_tile(function)}
    assert len(on_tiles) > 40
    assert on_tiles - set(TABLE) == set()


def test_every_operand_that_the_table_names_is_a_parameter():
    unknown = {}
    for name in TABLE.keys() & INSTALLED.keys():
        parameters = {parameter for overload in overloads_of(INSTALLED[name]) for parameter in overload.input_types}
        rows = [
            builtins.describe(name, builtins.Form(internals.RELEASE, dict.fromkeys(each.input_types), TILES, mathdx))
            for each in overloads_of(INSTALLED[name])
            for mathdx in (False, True)
        ]
        named = {operand for row in rows for operand in (*row.bare, *(step.operand for step in row.steps))}
        unknown[name] = named - parameters - {"", EVERY_TILE, RESULT, *HIDDEN}
    assert {name: operands for name, operands in unknown.items() if operands} == {}


def test_the_tables_name_no_builtin_that_warp_lacks():
    with_defects = {name for defect in defects.DEFECTS for name in defect.builtins.split()}
    assert with_defects <= set(TABLE)
    if WARP == NEWEST_MEASURED:
        assert set(TABLE) <= set(INSTALLED)
