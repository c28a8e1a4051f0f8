"""This module holds the remedies for a view that is taken for a dense tile."""

from collections.abc import Iterable

from smemcheck.model.remedies import AllOf, DenseArguments, DenseCopy, Remedy


def dense_copies(copies: Iterable[DenseCopy]) -> list[Remedy]:
    """Where a helper is given the view, the strides may instead be those of another of its calls."""
    distinct = tuple(dict.fromkeys(copies))
    ways: list[Remedy] = [AllOf(distinct)] if distinct else []
    for copy in distinct:
        if not copy.parameter and copy.position is not None:
            ways.append(DenseArguments(copy.span, copy.position))
    return ways
