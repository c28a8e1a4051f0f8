"""Inside a worker: calling a kernel factory with arguments as configuration spells them."""

import inspect
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from smemcheck.backends.warp import internals, origins
from smemcheck.core.errors import CannotCheck, UsageError, suggestion
from smemcheck.project.jobs import FactoryJob


class Factory:
    def __init__(self, job: FactoryJob, module: ModuleType) -> None:
        function: Any = module
        for name in job.call.rpartition(":")[2].split("."):
            if not hasattr(function, name):
                raise CannotCheck(f"`{job.call}` is not defined.{suggestion(name, dir(function))}")
            function = getattr(function, name)
        if not callable(function) or isinstance(function, internals.Kernel):
            raise UsageError(f"`{job.call}` is not a function that makes kernels")
        try:
            self._signature = inspect.signature(function, eval_str=True)
        except (NameError, AttributeError, TypeError):
            self._signature = inspect.signature(function)
        try:
            self._signature.bind(**job.points[0])
        except TypeError as error:
            parameters = ", ".join(self._signature.parameters)
            raise UsageError(f"`{job.call}({parameters})` cannot be called so: {error}") from None
        self._function = function
        self._namespace = getattr(inspect.unwrap(function), "__globals__", vars(module))

    def call(self, point: dict[str, Any]) -> list[tuple[Any, int | None]]:
        """The kernels that it gives, each with the block_dim that it gives for it, if any."""
        kinds = {name: parameter.annotation for name, parameter in self._signature.parameters.items()}
        given = {name: origins.as_argument(value, self._namespace, kinds.get(name)) for name, value in point.items()}
        # By position where that is possible: caching decorators often pass on nothing else.
        bound = self._signature.bind(**given)
        if bound.kwargs:
            bound.apply_defaults()
        return list(_kernels_in(self._function(*bound.args, **bound.kwargs)))


def _kernels_in(result: object) -> Iterator[tuple[Any, int | None]]:
    match result:
        case internals.Kernel():
            yield result, None
        case (internals.Kernel() as kernel, int(block_dim)):
            yield kernel, block_dim
        case Mapping():
            yield from _kernels_in(list(result.values()))
        case list() | tuple() | set() | Iterator():
            for each in result:
                yield from _kernels_in(each)
