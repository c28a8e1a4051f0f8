"""This module holds the known GPUs, their limits, and the names people call them by."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from smemcheck.support.errors import UsageError, suggestion

KIB = 1024
STATIC_LIMIT = 48 * KIB
REGISTERS_PER_SM = 65_536
WARP_SIZE = 32


class Product(NamedTuple):
    """This is one common product of an architecture, for the figures that programs ask a device for."""

    name: str
    sms: int
    gibibytes: int

    @property
    def memory(self) -> int:
        return self.gibibytes << 30

    def disclosure(self) -> str:
        return f"the dry run answered for an {self.name}: {self.sms} SMs and {self.gibibytes} GiB"


class Gpu(Struct, frozen=True):
    name: str
    arch: int  # 86 for sm_86, 0 for the CPU
    limit: int  # opt-in bytes per block
    per_sm: int
    reserved: int  # bytes the driver keeps per block
    granularity: int
    max_blocks: int
    max_threads: int
    products: tuple[str, ...] = ()

    @property
    def is_cpu(self) -> bool:
        return self.arch == 0

    @property
    def typical(self) -> Product:
        return _TYPICAL.get(self.arch, Product(f"NVIDIA {self.name}", 64, 32))

    def blocks_per_sm(self, used: int) -> int:
        """Return resident blocks, as shared memory alone allows."""
        if used > self.limit:
            return 0
        taken = -(-(used + self.reserved) // self.granularity) * self.granularity
        return min(self.max_blocks, self.per_sm // taken) if taken else self.max_blocks

    def room_for(self, blocks: int) -> int:
        """Return the most bytes a block may use if `blocks` of them are to share an SM."""
        return min(self.limit, self.per_sm // blocks // self.granularity * self.granularity - self.reserved)


def _sm(arch: int, limit: int, per_sm_kib: int, blocks: int, threads: int, products: str = "") -> Gpu:
    reserved, granularity = (1024, 128) if arch >= 80 else (0, 256)
    names = tuple(filter(None, products.split(", ")))
    return Gpu(f"sm_{arch}", arch, limit, per_sm_kib * KIB, reserved, granularity, blocks, threads, names)


KNOWN = (
    _sm(50, 49_152, 64, 32, 2048, "GTX 750"),
    _sm(52, 49_152, 96, 32, 2048, "GTX 970, GTX 980"),
    _sm(53, 49_152, 64, 32, 2048, "Jetson Nano"),
    _sm(60, 49_152, 64, 32, 2048, "P100"),
    _sm(61, 49_152, 96, 32, 2048, "P4, P40, GTX 10, Titan Xp"),
    _sm(62, 49_152, 64, 32, 2048, "Jetson TX2"),
    _sm(70, 98_304, 96, 32, 2048, "V100, V100S, Titan V"),
    _sm(72, 98_304, 96, 32, 2048, "Jetson Xavier"),
    _sm(75, 65_536, 64, 16, 1024, "T4, GTX 16, RTX 20, Titan RTX, Quadro RTX"),
    _sm(80, 166_912, 164, 32, 2048, "A100, A800, A30"),
    _sm(86, 101_376, 100, 16, 1536, "A2, A10, A10G, A16, A40, RTX 30, RTX A series"),
    _sm(87, 166_912, 164, 16, 1536, "Jetson Orin"),
    _sm(88, 101_376, 100, 16, 1536),
    _sm(89, 101_376, 100, 24, 1536, "L4, L20, L40, L40S, RTX 40, RTX Ada"),
    _sm(90, 232_448, 228, 32, 2048, "H20, H100, H200, H800, GH200"),
    _sm(100, 232_448, 228, 32, 2048, "B100, B200, GB200"),
    _sm(101, 232_448, 228, 24, 1536),  # what CUDA 12 calls sm_110
    _sm(103, 232_448, 228, 32, 2048, "B300, GB300"),
    _sm(107, 232_448, 228, 16, 1024),
    _sm(110, 232_448, 228, 24, 1536, "Jetson Thor"),
    _sm(120, 101_376, 100, 24, 1536, "RTX 50, RTX PRO Blackwell"),
    _sm(121, 101_376, 100, 24, 1536, "GB10, DGX Spark"),
)
_TYPICAL = {
    70: Product("NVIDIA V100", 80, 32),
    75: Product("NVIDIA T4", 40, 16),
    80: Product("NVIDIA A100", 108, 80),
    86: Product("NVIDIA GeForce RTX 3090", 82, 24),
    87: Product("NVIDIA Jetson AGX Orin", 16, 64),
    89: Product("NVIDIA GeForce RTX 4090", 128, 24),
    90: Product("NVIDIA H100", 132, 80),
    100: Product("NVIDIA B200", 148, 180),
    103: Product("NVIDIA B300", 148, 288),
    110: Product("NVIDIA Jetson AGX Thor", 20, 128),
    120: Product("NVIDIA GeForce RTX 5090", 170, 32),
    121: Product("NVIDIA GB10", 48, 128),
}
CPU = Gpu("cpu", 0, 256 * KIB, 256 * KIB, 0, 16, 1, 1)
BY_ARCH = {gpu.arch: gpu for gpu in KNOWN}
DEFAULT = BY_ARCH[90]  # stands in where one GPU is needed and none is named


# What a product's name can end with, and that says nothing about its architecture.
_VARIANT = re.compile(
    r"(ti|super|laptop|mobile|gpu|maxq|generation|workstation|server|edition|pcie|nvl|sxm\d?|hbm\de?|with|design)+$"
)
_FAMILIES = {
    r"gtx10[3-8]0|quadrop\d{3,4}": 61,
    r"(quadro)?gv100": 70,
    r"gtx16[3-6]0|rtx20[5-8]0|quadrortx\d000|(quadro)?t([4-6]00|1[02]00|2000)": 75,
    r"rtx30[5-9]0|(rtx)?a(400|500|[1-6][05]00)": 86,
    r"rtx40[5-9]0d?|rtx\d{3,4}(sff)?ada": 89,
    r"rtx50[5-9]0d?|rtxpro\d{3,4}(blackwell)?": 120,
    r"orin(nano|nx)": 87,
    r"xaviernx": 72,
}


def _plain(name: str) -> str:
    without_memory = re.sub(r"[\s_-]\d+ ?gb\b", "", name.lower())
    squeezed = re.sub(r"[\s_.-]", "", without_memory)
    return re.sub(r"^(nvidia|geforce|tesla|jetson|agx|compute|sm)+", "", squeezed)


def find_gpu(name: str, custom: Iterable[Gpu] = ()) -> Gpu:
    """Return the GPU behind `sm_86`, `8.6`, `rtx4090`, `NVIDIA A100-SXM4-80GB`, `orin`, `cpu` or a configured name."""
    for gpu in (custom := tuple(custom)):
        if gpu.name == name:
            return gpu
    spelled = {text: gpu for gpu in (*KNOWN, CPU, *custom) for text in (gpu.name, *gpu.products)}
    plain = {_plain(text): gpu for text, gpu in spelled.items()}
    wanted = _plain(name)
    product = _VARIANT.sub("", wanted)
    if found := plain.get(wanted) or plain.get(product):
        return found
    for pattern, arch in _FAMILIES.items():
        if re.fullmatch(pattern, product):
            return BY_ARCH[arch]
    if re.fullmatch(r"\d+[af]", wanted) and wanted[:-1] in plain and plain[wanted[:-1]].arch >= 90:
        general = plain[wanted[:-1]]
        return replace(general, name=f"sm_{wanted}") if wanted.endswith("a") else general
    cards = [f"rtx{series}0{model}0" for series in "2345" for model in "6789"]
    offers = [text.lower().replace(" ", "").removeprefix("jetson") for text in spelled if not text.startswith("RTX")]
    hint = suggestion(name.lower().replace(" ", ""), offers + cards)
    raise UsageError(f"unknown GPU `{name}`.{hint} `smemcheck gpus` lists the known ones.")


def find_gpus(names: Iterable[str], custom: Iterable[Gpu] = ()) -> tuple[Gpu, ...]:
    defined = tuple(custom)
    return tuple(dict.fromkeys(find_gpu(name, defined) for name in names))
