"""Tiles of a wanted dtype and shape: new ones, ones that exist already, and every kind of view."""

import math

from tests.oracle.generator.program import DTYPES, NUMBERS


def constant(dtype):
    return f"{dtype}()" if dtype in ("Padded", "wp.quat") else f"{dtype}({1 if 'int' in dtype else 1.0})"


def new_tile(scope, dtype, shape, shared=None):
    shared = scope.chance(2) if shared is None else shared
    storage = f'storage="{"shared" if shared else "register"}"'
    if scope.scalar and dtype == "wp.float32":
        made = f"wp.tile_ones(shape={shape}, dtype={dtype}, {storage})"
    elif scope.scalar or scope.chance(5):
        made = f"wp.tile_zeros(shape={shape}, dtype={dtype}, {storage})"
    else:
        made = f"wp.tile_load({scope.program.array(dtype, shape)}, shape={shape}, {storage})"
    return scope.bind(made, dtype, shape, shared=shared)


def operand(scope, dtype, shape, depth=0, shared=False, dense=False, own=False):
    """With `own`, never a parameter or a view of one."""
    at_hand = [
        tile
        for tile in scope.tiles
        if (tile.dtype, tile.shape) == (dtype, shape)
        and (tile.shared >= shared and tile.dense >= dense and not (own and tile.parameter))
    ]
    if at_hand and not scope.chance(3):
        return scope.pick(at_hand)
    if dense or depth == 2 or not scope.chance(2 + depth):
        return new_tile(scope, dtype, shape, shared or None)
    return view(scope, dtype, shape, depth, own)


def any_tile(scope, dtypes=DTYPES, ranks=(1, 2, 1, 2, 2, 3, 4), **wanted):
    at_hand = [tile for tile in scope.tiles if tile.dtype in dtypes and len(tile.shape) in ranks]
    if at_hand and not scope.chance(4):
        like = scope.pick(reversed(at_hand))
        return like if not wanted else operand(scope, like.dtype, like.shape, **wanted)
    return operand(scope, scope.dtype(dtypes), scope.program.shape(ranks), **wanted)


def two_alike(scope, dtypes=NUMBERS, **wanted):
    first = any_tile(scope, dtypes, **wanted)
    return first, operand(scope, first.dtype, first.shape)


def bind_view(scope, expression, parent, shape, dense=False):
    return scope.bind(expression, parent.dtype, shape, shared=True, dense=dense, parameter=parent.parameter)


def view(scope, dtype, shape, depth=0, own=False):
    """A view of this shape, over a parent that is made to suit it."""
    first, *rest = shape
    margin = scope.pick((1, 2, 5))
    wider = tuple(extent + margin for extent in shape)
    offset = (scope.pick((0, margin)),) * len(shape)
    ways = {
        f"wp.tile_view({{}}, offset={offset}, shape={shape})": wider,
        "{}[::-1]": shape,
        "{}[::2]": (2 * first, *rest),
        f"{{}}[{margin}:]": (first + margin, *rest),
        f"wp.tile_broadcast({{}}, shape={shape})": tuple(rest) or (1,),
    }
    if len(shape) == 1:
        ways["{}[:, 1]"] = (first, 3)
    if len(shape) == 2:
        ways["wp.tile_transpose({})"] = shape[::-1]
    if len(shape) < 4:
        ways["{}[1]"] = (2, *shape)
        ways["wp.tile_squeeze({}, axis=(0,))"] = (1, *shape)
    if not scope.scalar:
        ways[f"wp.tile_view({{}}, offset=({'mode & 1, ' * len(shape)}), shape={shape})"] = wider
    reshape = f"wp.tile_reshape({{}}, shape={shape})"
    ways[reshape] = (math.prod(shape),)
    way = scope.pick(ways)
    parent = operand(scope, dtype, ways[way], depth + 1, dense=way == reshape, own=own)
    return bind_view(scope, way.format(parent), parent, shape, dense=way == reshape)
