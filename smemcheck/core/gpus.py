"""The known GPUs, their limits, and the names people call them by."""

import re
from collections.abc import Iterable

from msgspec import Struct

from smemcheck.core.errors import UsageError, suggestion

KIB = 1024
STATIC_LIMIT = 48 * KIB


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
    def static_limit(self) -> int:
        """Architecture-specific targets such as sm_90a lift the cap on static memory."""
        return self.limit if self.name[-1] == "a" and self.name == f"sm_{self.arch}a" else STATIC_LIMIT

    def blocks_per_sm(self, used: int) -> int:
        """Resident blocks, as shared memory alone allows."""
        if used > self.limit:
            return 0
        taken = -(-(used + self.reserved) // self.granularity) * self.granularity
        return min(self.max_blocks, self.per_sm // taken) if taken else self.max_blocks

    def room_for(self, blocks: int) -> int:
        """The most bytes a block may use if `blocks` of them are to share an SM."""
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
    _sm(61, 49_152, 96, 32, 2048, "GTX 1060, GTX 1070, GTX 1080"),
    _sm(62, 49_152, 64, 32, 2048, "Jetson TX2"),
    _sm(70, 98_304, 96, 32, 2048, "V100"),
    _sm(75, 65_536, 64, 16, 1024, "T4, RTX 20"),
    _sm(80, 166_912, 164, 32, 2048, "A100, A30"),
    _sm(86, 101_376, 100, 16, 1536, "A10, A10G, A40, RTX 30, RTX A6000"),
    _sm(87, 166_912, 164, 16, 1536, "Jetson Orin"),
    _sm(88, 101_376, 100, 16, 1536),
    _sm(89, 101_376, 100, 24, 1536, "L4, L40, L40S, RTX 40, RTX 6000 Ada"),
    _sm(90, 232_448, 228, 32, 2048, "H100, H200, GH200"),
    _sm(100, 232_448, 228, 32, 2048, "B200, GB200"),
    _sm(103, 232_448, 228, 32, 2048, "B300, GB300"),
    _sm(110, 232_448, 228, 24, 1536, "Jetson Thor"),
    _sm(120, 101_376, 100, 24, 1536, "RTX 50, RTX PRO Blackwell, RTX PRO 6000"),
    _sm(121, 101_376, 100, 24, 1536, "GB10, DGX Spark"),
)
CPU = Gpu("cpu", 0, 256 * KIB, 256 * KIB, 0, 16, 1, 1)
BY_ARCH = {gpu.arch: gpu for gpu in KNOWN}
DEFAULT = BY_ARCH[90]  # stands in where one GPU is needed and none is named


def _plain(name: str) -> str:
    squeezed = re.sub(r"[\s_.-]", "", name.lower())
    return re.sub(r"^(nvidia|geforce|tesla|jetson|agx|compute|sm)+", "", squeezed)


def find_gpu(name: str, custom: Iterable[Gpu] = ()) -> Gpu:
    """The GPU behind `sm_86`, `8.6`, `rtx4090`, `RTX 4090`, `orin`, `cpu` or a configured name."""
    spelled = {text: gpu for gpu in (*KNOWN, CPU, *custom) for text in (gpu.name, *gpu.products)}
    plain = {_plain(text): gpu for text, gpu in spelled.items()}
    wanted = _plain(name)
    if wanted in plain:
        return plain[wanted]
    if (series := re.fullmatch(r"(rtx[2-5]0)[5-9]0(ti|super|d|laptop)*", wanted)) is not None:
        return plain[series[1]]
    if wanted in ("orinnano", "orinnx"):
        return plain["orin"]
    if re.fullmatch(r"\d+a", wanted) and wanted[:-1] in plain and plain[wanted[:-1]].arch >= 90:
        from msgspec.structs import replace

        return replace(plain[wanted[:-1]], name=f"sm_{wanted}")
    cards = [f"rtx{series}0{model}0" for series in "2345" for model in "6789"]
    offers = [text.lower().replace(" ", "").removeprefix("jetson") for text in spelled if not text.startswith("RTX")]
    hint = suggestion(name.lower().replace(" ", ""), offers + cards)
    raise UsageError(f"unknown GPU `{name}`.{hint} `smemcheck gpus` lists the known ones.")


def find_gpus(names: Iterable[str], custom: Iterable[Gpu] = ()) -> tuple[Gpu, ...]:
    defined = tuple(custom)
    return tuple(dict.fromkeys(find_gpu(name, defined) for name in names))
