"""This package makes PyTorch see a GPU. A tensor on it is a meta tensor, which has a layout and no memory."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from smemcheck.backends.triton.answers import Answers
from smemcheck.backends.triton.pytorch import cuda, extras
from smemcheck.backends.triton.pytorch.functions import Functions
from smemcheck.backends.triton.pytorch.operators import Operators
from smemcheck.model.gpus import Gpu
from smemcheck.support.patching import Patches


def install(patches: Patches, gpu: Gpu, answers: Answers) -> None:
    functions = Functions(answers)
    operators = Operators(answers, functions)
    cuda.install(patches, gpu, answers)
    extras.install(patches, answers)

    def with_functions(original: Callable[..., Any]) -> Callable[..., Any]:
        """PyTorch takes the mode off while it handles `backward()`, but the program's own code runs in there."""

        @functools.wraps(original)
        def call(*arguments: Any, **keywords: Any) -> Any:
            with functions:
                return original(*arguments, **keywords)

        return call

    @contextlib.contextmanager
    def modes() -> Iterator[None]:
        owner = threading.get_ident()
        with contextlib.ExitStack() as stack:
            stack.enter_context(functions)
            stack.enter_context(operators)
            yield
            if threading.get_ident() != owner:  # PyTorch was imported on another thread, whose stack this is not
                stack.pop_all()

    def in_thread(original: Callable[..., Any]) -> Callable[..., Any]:
        def start(thread: threading.Thread) -> None:
            torch._C._push_on_torch_function_stack(functions)
            torch._C._push_on_torch_dispatch_stack(operators)
            original(thread)

        return start

    def switch_off() -> None:
        functions.active = operators.active = False  # for threads that outlive the dry run

    patches.wrap(torch.autograd, "_engine_run_backward", with_functions)
    patches.wrap(threading.Thread, "_bootstrap_inner", in_thread)
    patches.callback(switch_off)
    patches.enter_context(modes())
