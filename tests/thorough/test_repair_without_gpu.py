"""What a repair hands to the driver. Warp really compiles and loads; the driver is the dry run's, and runs nothing."""

import gc
import warnings
from pathlib import Path

import pytest
import warp as wp

import smemcheck
from smemcheck.backends.warp.adapter.fake_gpu import stand_in
from smemcheck.model.gpus import find_gpus
from smemcheck.support.patching import Patches
from tests.support import CASES, RELEASE, load


class Gpu:
    """Keeps the source behind each function, the bytes that it was allowed, and its launches."""

    def __init__(self, patches):
        stand_in.add_device(patches, find_gpus(["sm_86"])[0], lambda what: None)
        self.sources, self.allowed, self.launches = {}, {}, []
        core = wp._src.context.runtime.core
        get_kernel, load_module = core.wp_cuda_get_kernel, core.wp_cuda_load_module

        def loading(context, path):
            handle = load_module(context, path)
            self.sources[handle] = next(Path(path.decode()).parent.glob("*.cu")).read_text()
            return handle

        def getting(context, module, name):
            function = get_kernel(context, module, name)
            self.sources[function] = self.sources[module].partition(name.decode())[2].partition('extern "C"')[0]
            return function

        def configuring(function, size):
            self.allowed[function] = size
            return size <= 100_000

        core.wp_cuda_load_module, core.wp_cuda_get_kernel = loading, getting
        core.wp_cuda_configure_kernel_shared_memory = configuring
        core.wp_cuda_launch_kernel = lambda context, function, *rest: self.launches.append((function, rest[-4]))

    def last_launch(self):
        function, size = self.launches[-1]
        assert self.allowed[function] == size
        return size, "tile_mem;" in self.sources[function]


@pytest.fixture
def gpu():
    wp.init()
    if RELEASE < (1, 18) or not wp._src.context.runtime.nvrtc_supported_archs:
        pytest.skip("it needs the CUDA compiler of Warp 1.18 or later")
    with Patches() as patches:
        yield Gpu(patches)
        for each in gc.get_objects():
            if type(each) is wp._src.context.ModuleExec and each.device is wp.get_device():
                each.handle = None  # made up, so the real driver must not be asked to unload it


def cache():
    return {path: path.read_bytes() for path in Path(wp.config.kernel_cache_dir).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "needed"),
    [("warp/grad_above_own_tile", 6176), ("warp/grad_only_tiles", 4128), ("found/native_adjoint_allocates", 4096)],
)
def test_the_launch_gets_its_bytes_and_an_allocator(gpu, name, needed):
    case = load(CASES.parent / f"{name}.py")
    module = case.kernel.module

    def state():
        return cache(), module.get_module_hash(case.BLOCK_DIM), case.kernel.hash, dict(module.execs)

    with smemcheck.guard(), pytest.raises(smemcheck.SharedMemoryError):
        case.launch("cuda:0")
    before = state()
    with warnings.catch_warnings(record=True) as caught, smemcheck.guard(repair=True, strict=True):
        warnings.simplefilter("always", smemcheck.SharedMemoryWarning)
        for _ in range(2):
            case.launch("cuda:0")
            assert gpu.last_launch() == (needed, True)
    assert [f": repaired to {needed:,} B" in str(each.message) for each in caught] == [True]
    assert state() == before
    with smemcheck.guard(), pytest.raises(smemcheck.SharedMemoryError):
        case.launch("cuda:0")


@pytest.mark.filterwarnings("ignore::smemcheck.SharedMemoryWarning")
def test_commands_graphs_and_outer_guards(gpu):
    case = load(CASES / "grad_above_own_tile.py")
    inputs = [wp.ones(case.N, dtype=float), wp.zeros(case.N, dtype=float)]
    command = wp.launch_tiled(case.kernel, dim=[1], inputs=inputs, block_dim=case.BLOCK_DIM, record_cmd=True)
    with wp.ScopedCapture(force_module_load=False) as earlier:
        command.launch()
    with smemcheck.guard(), smemcheck.guard(repair=True):
        command.launch()
        assert gpu.last_launch() == (6176, True)
        with pytest.raises(smemcheck.SharedMemoryError, match="cannot be repaired: a graph"):
            wp.capture_launch(earlier.graph)
        with wp.ScopedCapture(force_module_load=False), pytest.raises(smemcheck.SharedMemoryError):
            wp.capture_if(wp.ones(1, dtype=int), on_false=earlier.graph)
        with wp.ScopedCapture(force_module_load=False) as inside:
            command.launch()
    with smemcheck.guard(repair=True):
        wp.capture_launch(inside.graph)
