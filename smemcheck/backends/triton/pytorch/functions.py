"""This module wraps PyTorch's functions, so that `cuda` becomes `meta` on the way in, and back on the way out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from smemcheck.backends.triton.answers import Answers
from smemcheck.backends.triton.pytorch.autocast import autocast
from smemcheck.backends.triton.pytorch.guesses import InventedArray
from smemcheck.backends.triton.pytorch.memory import (
    address_of,
    forget,
    is_known,
    is_stand_in,
    memory_of,
    on_host,
    pinned,
)

Tensor = torch.Tensor
_DEVICES = {"cuda": torch.device("cuda", 0), "cpu": torch.device("cpu"), "meta": torch.device("meta")}
_BY_PLACE: dict[Any, Callable[[str], Any]] = {
    Tensor.device.__get__: _DEVICES.get,
    Tensor.is_cuda.__get__: "cuda".__eq__,
    Tensor.is_cpu.__get__: "cpu".__eq__,
    Tensor.is_meta.__get__: "meta".__eq__,
    Tensor.get_device: lambda place: 0 if place == "cuda" else -1,
}
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray)
_READS = (Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__format__, Tensor.__repr__)


def place_of(tensor: Any) -> str:
    with torch._C.DisableTorchFunction():
        return memory_of(tensor).place if is_stand_in(tensor) else str(tensor.device.type)


def _place_named(device: Any) -> str:
    return "cuda" if isinstance(device, int) else str(torch.device(device).type)


def _settle(result: Any, place: str) -> Any:
    if is_stand_in(result):
        memory_of(result).place = place
    return result


class Functions(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, answers: Answers) -> None:
        super().__init__()
        self.active = True
        self._answers = answers

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not self.active or function is torch.device or function is torch._C._nn._parse_to:
            return function(*args, **kwargs)
        first: Any = args[0] if args else None
        if function in _BY_PLACE:
            return _BY_PLACE[function](memory_of(first).place) if is_stand_in(first) else function(first)
        if function is Tensor.data_ptr and is_stand_in(first):
            if not self._answers.launching:
                forget(first)  # anything may now write to it
            return address_of(first)
        if function in _READS and is_stand_in(first):
            return self._read(function, first, args[1:], kwargs)
        if function is Tensor.cuda:
            return _moved(first, "cuda", None, False, kwargs.get("memory_format"))
        if function is Tensor.cpu and place_of(first) == "cpu":
            return first
        if function is Tensor.to:
            return _to(first, args[1:], kwargs)
        if function is Tensor.type and not kwargs and len(args) == 1 and place_of(first) == "cuda":
            return function(first).replace(".meta.", ".cuda.")
        if function is Tensor.pin_memory:
            return pinned(first)
        if function in (Tensor.__getitem__, Tensor.__setitem__) and is_stand_in(first):
            args = (first, _with_host_lists(args[1]), *args[2:])
        if function == Tensor.data.__set__ and first.is_meta != args[1].is_meta:
            return _replace_data(first, args[1])
        if kwargs.get("pin_memory"):
            return pinned(self.__torch_function__(function, types, args, {**kwargs, "pin_memory": False}))
        if function is Tensor.new_tensor:
            inherited = {"dtype": first.dtype, "device": place_of(first)}
            function, args, kwargs = (
                torch.tensor,
                args[1:],
                inherited | {k: v for k, v in kwargs.items() if v is not None},
            )
        device = kwargs.get("device")
        if device is None and function in _device._device_constructors():
            device = _device.CURRENT_DEVICE
        if function in _FROM_DATA and args:
            return self._from_data(function, args, kwargs, device)
        if device is not None and isinstance(device, str | int | torch.device) and not _is_custom(function):
            place = _place_named(device)
            return _settle(function(*args, **{**kwargs, "device": "meta" if place == "cuda" else device}), place)
        if torch.is_autocast_enabled("cuda"):
            args, kwargs = autocast(function, args, kwargs, self._answers)
        return function(*args, **kwargs)

    def _read(self, function: Any, tensor: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if not is_known(tensor):
            if function is Tensor.__repr__ or (function is Tensor.__format__ and tensor.dim()):
                return f"tensor(..., size={tuple(tensor.shape)}, dtype={tensor.dtype}, device='{place_of(tensor)}')"
            is_count = not tensor.is_floating_point() and tensor.dtype != torch.bool
            self._answers.invent("this tensor's contents", is_count and function is not Tensor.__format__)
        with torch._C._DisableTorchDispatch():
            answer = function(on_host(tensor), *args, **kwargs)
        return answer.view(InventedArray) if isinstance(answer, np.ndarray) and not is_known(tensor) else answer

    def _from_data(self, function: Any, args: Any, kwargs: dict[str, Any], device: Any) -> Any:
        """These build a meta tensor without looking at the data, so they are run on the host first."""
        data = args[0]
        if isinstance(data, Tensor):
            place = place_of(data) if device is None else _place_named(device)
            copies = function is torch.tensor
            result = _moved(data.detach() if copies else data, place, kwargs.get("dtype"), copies, None)
        elif (interface := getattr(data, "__cuda_array_interface__", None)) is not None:
            place = "cuda" if device is None else _place_named(device)
            result = _moved(_like_foreign_array(interface), place, kwargs.get("dtype"), False, None)
        else:
            place = "cpu" if device is None else _place_named(device)
            on_cpu = {**kwargs, "device": "cpu", **({"requires_grad": False} if "requires_grad" in kwargs else {})}
            result = _moved(function(self._plain(data), *args[1:], **on_cpu), place, None, False, None)
        return result.requires_grad_() if kwargs.get("requires_grad") else result

    def _plain(self, data: Any) -> Any:
        if isinstance(data, list | tuple) and any(isinstance(each, list | tuple | Tensor) for each in data):
            return [self._plain(each) for each in data]
        return self._read(Tensor.tolist, data, (), {}) if is_stand_in(data) else data


def _like_foreign_array(interface: dict[str, Any]) -> Any:
    """Return a stand-in for another library's GPU array, as `warp.to_torch` asks for."""
    model = torch.from_numpy(np.empty(0, interface["typestr"]))
    tensor = torch.empty(interface["shape"], dtype=model.dtype, device="meta")
    if strides := interface.get("strides"):
        steps = [each // model.element_size() for each in strides]
        tensor = torch.empty_strided(tensor.shape, steps, dtype=model.dtype, device="meta")
    forget(tensor)
    return tensor


def _with_host_lists(index: Any) -> Any:
    """PyTorch would turn a list in an index into a meta tensor, and lose its values."""
    if type(index) is tuple:
        return tuple(map(_with_host_lists, index))
    is_plain = type(index) is list and index and all(isinstance(each, int) for each in index)
    return torch.tensor(index, device="cpu") if is_plain else index


def _is_custom(function: Any) -> bool:
    """A library's own operator gets the device that the program named."""
    name = getattr(function, "_qualified_op_name", None) or getattr(function, "_name", None)
    return isinstance(name, str) and not name.startswith("aten::")


def _to(tensor: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    kwargs = dict(kwargs)
    copies = kwargs.pop("copy", False)
    model = kwargs.get("other", args[0] if args else None)
    if isinstance(model, Tensor):
        return _moved(tensor, place_of(model), model.dtype, copies, kwargs.get("memory_format"))
    if len(args) > 2 and isinstance(args[-2], bool):  # `non_blocking`, then `copy`
        args, copies = args[:-1], args[-1]
    if args and isinstance(args[0], int):
        args = ("cuda", *args[1:])
    if isinstance(kwargs.get("device"), int):
        kwargs["device"] = "cuda"
    device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    return _moved(tensor, place_of(tensor) if device is None else device.type, dtype, copies, memory_format)


def _moved(tensor: Any, place: str, dtype: Any, copies: bool, memory_format: Any) -> Any:
    stays = place == place_of(tensor)
    device = tensor.device if stays else "meta" if place == "cuda" else place
    layout = memory_format or torch.preserve_format
    result = tensor.to(device=device, dtype=dtype, copy=copies or not stays, memory_format=layout)
    return result if stays else _settle(result, place)


def _replace_data(tensor: Any, data: Any) -> None:
    """Carry out `parameter.data = parameter.data.cuda()`, which PyTorch refuses between host and meta tensors."""
    replacement = Tensor._make_subclass(type(tensor), data.detach(), tensor.requires_grad)
    vars(replacement).update(vars(tensor))
    torch.utils.swap_tensors(tensor, replacement)
