"""The figures that programs ask a GPU for, beyond its shared memory. Each is that of one common product."""

from typing import NamedTuple

from smemcheck.core.gpus import Gpu

REGISTERS_PER_SM = 65_536
WARP_SIZE = 32


class Product(NamedTuple):
    name: str
    sms: int
    gibibytes: int

    @property
    def memory(self) -> int:
        return self.gibibytes * 2**30

    def disclosure(self) -> str:
        return f"the dry run answered for an {self.name}: {self.sms} SMs and {self.gibibytes} GiB"


_PRODUCTS = {
    70: Product("NVIDIA V100", 80, 32),
    75: Product("NVIDIA T4", 40, 16),
    80: Product("NVIDIA A100", 108, 80),
    86: Product("NVIDIA GeForce RTX 3090", 82, 24),
    87: Product("NVIDIA Jetson AGX Orin", 16, 64),
    89: Product("NVIDIA GeForce RTX 4090", 128, 24),
    90: Product("NVIDIA H100", 132, 80),
    100: Product("NVIDIA B200", 148, 180),
    120: Product("NVIDIA GeForce RTX 5090", 170, 32),
}


def product_of(gpu: Gpu) -> Product:
    return _PRODUCTS.get(gpu.arch, Product(f"NVIDIA {gpu.name}", 64, 32))
