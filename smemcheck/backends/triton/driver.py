"""This module holds what `triton.runtime.driver.active` is during a dry run."""

from importlib import import_module
from typing import Any

from triton.backends.compiler import GPUTarget

from smemcheck.backends.triton.answers import Answers
from smemcheck.model.gpus import REGISTERS_PER_SM, WARP_SIZE, Gpu


class Driver:
    def __init__(self, gpu: Gpu, answers: Answers) -> None:
        self._gpu, self._answers = gpu, answers
        self._target = GPUTarget("cuda", gpu.arch, WARP_SIZE)
        self.utils = self

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        return self._target

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        """There is one device, whatever its number."""

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self._gpu.arch, 10)

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        product = self._gpu.typical
        self._answers.note(product.disclosure())
        return {
            "max_shared_mem": self._gpu.limit,
            "max_num_regs": REGISTERS_PER_SM,
            "multiprocessor_count": product.sms,
            "warpSize": WARP_SIZE,
            "sm_clock_rate": 1_500_000,
            "mem_clock_rate": 1_500_000,
            "mem_bus_width": 4096,
        }

    def get_active_torch_device(self) -> Any:
        return import_module("torch").device("cuda", 0)

    def get_device_interface(self) -> Any:
        return import_module("torch").cuda

    def get_benchmarker(self) -> Any:
        return import_module("triton.testing").do_bench

    def get_empty_cache_for_benchmark(self) -> None:
        """No L2 cache needs flushing."""

    def clear_cache(self, cache: object) -> None:
        """No L2 cache needs flushing."""
