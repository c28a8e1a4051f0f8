"""Kernel factories to try `smemcheck sweep` and `smemcheck explain` on."""

import warp as wp


def make_cholesky(n, dtype=float):
    @wp.kernel(module="unique", enable_backward=False)
    def cholesky(matrix: wp.array2d(dtype=dtype), factor: wp.array2d(dtype=dtype)):
        wp.tile_store(factor, wp.tile_cholesky(wp.tile_load(matrix, shape=(n, n))))

    return cholesky


def make_sort(n):
    @wp.kernel(module="unique", enable_backward=False)
    def sort_rows(keys: wp.array2d(dtype=float), values: wp.array2d(dtype=int), payload: wp.array2d(dtype=float)):
        rows = wp.tile_load(payload, shape=(n, 10), storage="shared")
        order = wp.tile_load(values[0], shape=n, storage="shared")
        wp.tile_sort(wp.tile_load(keys[0], shape=n, storage="shared"), order)
        wp.tile_store(values[0], order)
        wp.tile_store(payload, rows)

    return sort_rows


def make_total(n):
    @wp.kernel(module="unique")
    def total(values: wp.array(dtype=float), result: wp.array(dtype=float)):
        wp.tile_store(result, wp.tile_sum(wp.tile_load(values, shape=n, storage="shared")))

    return total
