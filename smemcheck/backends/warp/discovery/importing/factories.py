"""Inside a worker, this module calls a kernel factory with arguments as configuration spells them."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

from smemcheck.backends.warp.adapter.inspection import kernels, origins
from smemcheck.backends.warp.discovery.work import FactoryWork
from smemcheck.support.annotations import signature_of
from smemcheck.support.errors import CannotCheck, UsageError, suggestion


class Factory:
    def __init__(self, job: FactoryWork, module: ModuleType) -> None:
        function: Any = module
        for name in job.call.rpartition(":")[2].split("."):
            if not hasattr(function, name):
                raise CannotCheck(f"`{job.call}` is not defined.{suggestion(name, dir(function))}")
            function = getattr(function, name)
        if not callable(function) or kernels.is_kernel(function):
            raise UsageError(f"`{job.call}` is not a function that makes kernels")
        self._signature = signature_of(function)
        try:
            self._signature.bind(**job.points[0])
        except TypeError as error:
            parameters = ", ".join(self._signature.parameters)
            raise UsageError(f"`{job.call}({parameters})` cannot be called so: {error}") from None
        self._function = function
        self._namespace = getattr(inspect.unwrap(function), "__globals__", vars(module))

    def call(self, point: dict[str, Any]) -> list[tuple[Any, int | None]]:
        """Return the kernels that it gives, each with the block_dim that it gives for it, if any."""
        kinds = {name: parameter.annotation for name, parameter in self._signature.parameters.items()}
        given = {name: origins.as_argument(value, self._namespace, kinds.get(name)) for name, value in point.items()}
        return list(kernels_in(call_by_position(self._function, given)))


def call_by_position(function: Callable[..., object], arguments: dict[str, Any]) -> object:
    """Pass the arguments by position as far as that is possible: caching decorators often pass on nothing else."""
    bound = signature_of(function).bind_partial()
    bound.arguments.update(arguments)
    if bound.kwargs:
        bound.apply_defaults()
    extra = {name: value for name, value in arguments.items() if name not in bound.signature.parameters}
    return function(*bound.args, **bound.kwargs, **extra)


def kernels_in(result: object) -> Iterator[tuple[Any, int | None]]:
    match result:
        case _ if kernels.is_kernel(result):
            yield result, None
        case (kernel, int(block_dim)) if kernels.is_kernel(kernel):
            yield kernel, block_dim
        case Mapping():
            yield from kernels_in(list(result.values()))
        case list() | tuple() | set() | Iterator():
            for each in result:
                yield from kernels_in(each)
