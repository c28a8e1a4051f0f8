"""This module runs PyTorch's operators on stand-in tensors: shapes always, contents where they are small and known."""

import contextlib
import functools
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from smemcheck.backends.triton.answers import Answers
from smemcheck.backends.triton.pytorch.guesses import guess_for
from smemcheck.backends.triton.pytorch.memory import KEPT_BYTES, forget, is_known, is_stand_in, keep, memory_of, on_host

aten = torch.ops.aten
_COMPARISONS = ("equal", "allclose")
_SCALAR_READS = ("_local_scalar_dense", "item", "is_nonzero")


def _tensors(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in _tensors(each)]
    return [value] if isinstance(value, torch.Tensor) else []


def _mapped(function: Any, value: Any) -> Any:
    """Return `value` with `function` applied to each tensor in it."""
    if isinstance(value, dict):
        return {name: _mapped(function, each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_mapped(function, each) for each in value]
    return function(value) if isinstance(value, torch.Tensor) else value


def _to_host(tensor: Any) -> Any:
    return on_host(tensor) if is_stand_in(tensor) else tensor


def _is_small(tensor: Any) -> bool:
    return bool(max(tensor.untyped_storage().nbytes(), tensor.numel() * tensor.element_size()) <= KEPT_BYTES)


class Operators(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, answers: Answers, functions: Any) -> None:
        super().__init__()
        self.active = True
        self._answers, self._functions = answers, functions

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator imports the compiler stack, which takes seconds

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            inputs = [each for each in _tensors([args, list(kwargs.values())]) if is_stand_in(each)]
            devices = [each.type for each in (*args, kwargs.get("device")) if isinstance(each, torch.device)]
            if not self.active or not (inputs or "meta" in devices):
                return operator(*args, **kwargs)
            if _is_composite(operator):  # arrives whole only where autograd is off, as in inference mode
                with self:
                    return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
            if not _has_python_kernel(operator):
                return self._run(operator, args, kwargs, inputs)
        # A custom operator written in Python is where a library launches its Triton kernels.
        with self._functions, self:
            return operator.redispatch(torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA), *args, **kwargs)

    def _run(self, operator: Any, args: Any, kwargs: dict[str, Any], inputs: list[Any]) -> Any:
        name = operator.overloadpacket.__name__
        known = all(map(is_known, inputs))
        if name in _SCALAR_READS or name in _COMPARISONS:
            return self._read(operator, args, kwargs, known)
        if name == "copy_" and not is_stand_in(args[0]):
            if not known:
                self._answers.invent("the contents of this copy", not args[0].is_floating_point())
            return args[0].copy_(on_host(args[1]))
        leaves_gpu = name == "_to_copy" and str(kwargs.get("device")) == "cpu"
        if leaves_gpu and known:
            return operator(on_host(args[0]), **{**kwargs, "pin_memory": False})
        on_gpu = {**kwargs, "device": torch.device("meta"), "pin_memory": False} if leaves_gpu else kwargs
        result = self._shapes(operator, args, on_gpu, inputs, known)
        storages = {each.untyped_storage()._cdata for each in inputs}
        fresh = [each for each in _tensors(result) if is_stand_in(each)]
        fresh = [each for each in fresh if each.untyped_storage()._cdata not in storages]
        places = [memory_of(each).place for each in inputs]
        for each in fresh:
            memory = memory_of(each)
            memory.place = "cpu" if leaves_gpu else "cuda" if "cuda" in places or not places else places[0]
            memory.guess = each.dtype == torch.bool and guess_for(name, args)
        self._contents(operator, args, kwargs, known, result, fresh)
        return result

    def _read(self, operator: Any, args: Any, kwargs: dict[str, Any], known: bool) -> Any:
        if not known and operator.overloadpacket.__name__ in _COMPARISONS:
            self._answers.invent("that these tensors match")
            return bool(args[0].shape == args[1].shape) or operator.overloadpacket.__name__ == "allclose"
        answer = operator(*_mapped(_to_host, args), **kwargs)
        if not known:
            self._answers.invent(f"the value {answer}", sizes_launches=type(answer) is int)
        return answer

    def _shapes(self, operator: Any, args: Any, kwargs: dict[str, Any], inputs: list[Any], known: bool) -> Any:
        if operator is aten.index.Tensor and any(each.dtype == torch.bool for each in _tensors(args[1])):
            return self._masked(args[0], args[1])
        if any(memory_of(each).place == "cpu" for each in inputs):
            # A copy of unknown contents stays a stand-in on the host, where it meets real tensors.
            args = _mapped(lambda each: each if each.is_meta or not each.dim() else each.to("meta"), args)
        if torch.Tag.dynamic_output_shape not in operator.tags or operator is aten.index.Tensor:
            with contextlib.suppress(NotImplementedError):  # no meta kernel
                return operator(*args, **kwargs)
        elif kwargs.get("output_size") is not None:
            return operator(*args, **kwargs)
        elif not known:
            self._answers.invent("the shape of this result", sizes_launches=True)
        result = operator(*_mapped(_to_host, args), **_host_keywords(kwargs))
        stand_ins = _mapped(lambda each: torch.empty_like(each, device="meta"), result)
        return tuple(stand_ins) if isinstance(result, tuple) else stand_ins

    def _masked(self, tensor: Any, indices: list[Any]) -> Any:
        """Index by a mask. One that is not known selects everything, since an empty result breaks most programs."""
        positions = []
        for index in indices:
            if index is None or index.dtype != torch.bool:
                positions.append(index)
                continue
            if is_stand_in(index) and not is_known(index):
                self._answers.invent("the shape of this result", sizes_launches=True)
                count = index.numel()
            else:
                count = int(_to_host(index).sum())
            positions += [torch.empty(count, dtype=torch.int64, device="meta")] * index.dim()
        return aten.index.Tensor(tensor.to("meta"), positions)

    def _contents(
        self, operator: Any, args: Any, kwargs: dict[str, Any], known: bool, result: Any, fresh: list[Any]
    ) -> None:
        """Repeat the operator on the host if that is cheap. If not, whatever it writes is unknown."""
        written = _written(operator, args, kwargs)
        if not fresh and not written:
            return
        name = operator.overloadpacket.__name__
        everything = [*_tensors([args, list(kwargs.values())]), *fresh]
        if known and all(each.layout == torch.strided and _is_small(each) for each in everything):
            with contextlib.suppress(RuntimeError, IndexError):  # the host lacks some kernels, and checks indices
                real = operator(*_mapped(_to_host, args), **_host_keywords(kwargs))
                for stand_in, contents in zip(_tensors(result), _tensors(real), strict=False):
                    if any(stand_in is each for each in fresh):
                        keep(stand_in, contents.zero_() if "empty" in name else contents)
                        memory_of(stand_in).is_blank = "empty" in name
                for each in filter(is_stand_in, written):
                    memory_of(each).is_blank = False
                return
        for each in filter(is_stand_in, written):
            guess = each.dtype == torch.bool and guess_for(name, args)
            forget(each)
            memory_of(each).guess = guess


def _host_keywords(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {**_mapped(_to_host, kwargs), **({"device": torch.device("cpu")} if "device" in kwargs else {})}


def _written(operator: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    if not operator._schema.is_mutable or torch.Tag.inplace_view in operator.tags:
        return []
    formal = operator._schema.arguments
    given = dict(zip((each.name for each in formal), args, strict=False)) | kwargs
    return _tensors([given.get(each.name) for each in formal if each.alias_info and each.alias_info.is_write])


@functools.cache
def _is_composite(operator: Any) -> bool:
    is_read = operator.overloadpacket.__name__ in (*_SCALAR_READS, *_COMPARISONS)
    return not is_read and torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CompositeImplicitAutograd")


def _has_python_kernel(operator: Any) -> bool:
    """Tell whether Python code implements this operator for a GPU."""
    if operator.namespace in ("aten", "prims"):
        return False
    stem = operator.name().replace("::", "/")
    return any(f"{stem}/{key}" in torch.library._impls for key in ("CUDA", "CompositeExplicitAutograd"))
