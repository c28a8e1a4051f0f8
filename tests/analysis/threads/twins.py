"""A faulty kernel and its sound twin from one text: `<<faulty||sound>>` is where they differ, and `# !` the line."""

import re
import textwrap
from typing import NamedTuple

import pytest
import warp as wp
from msgspec.structs import replace

import smemcheck
from tests.support import RELEASE

_PROGRAM = """import warp as wp

N = 64
Row = wp.tile[float, N]
{helpers}

@wp.kernel(enable_backward={backward})
def kernel(
    src: wp.array(dtype=float),
    mat: wp.array2d(dtype=float),
    ids: wp.array(dtype=int),
    dst: wp.array(dtype=float),
    out: wp.array2d(dtype=float),
    n: int,
):
    {indices} = wp.tid()
{body}
"""
_CHOICE = re.compile(r"<<(.*?)\|\|(.*?)>>", re.DOTALL)
SYNC = '''
@wp.func_native("""
#if defined(__CUDA_ARCH__)
    __syncthreads();
#endif
""")
def sync(): ...
'''
PLACE = "@wp.struct\nclass Place:\n    at: int\n    count: int\n"


class Twins(NamedTuple):
    """A pair is one value for the faulty launch and one for the sound."""

    body: str
    severity: str = "error"
    helpers: str = ""
    backward: bool = False
    block_dim: int | tuple[int, int] = 64
    n: int | tuple[int, int] = 48
    columns: int | tuple[int, int] = 64  # of `mat` and `out`
    owns_its_elements: bool = False  # else all of its threads and blocks dump their results in the same place
    plain_dim: int | tuple[int, int] | None = None  # launch with `wp.launch`

    def text(self, side):
        body = textwrap.indent(textwrap.dedent(self.body).strip("\n"), "    ")
        indices = "block, lane" if self.plain_dim is None else "index"
        helpers = textwrap.dedent(self.helpers)
        program = _PROGRAM.format(helpers=helpers, backward=self.backward, indices=indices, body=body)
        return _CHOICE.sub(lambda choice: choice[1 + side], program)

    def report(self, workspace, side):
        def chosen(value):
            return value[side] if isinstance(value, tuple) else value

        kernel = workspace.load(self.text(side)).kernel
        with smemcheck.dry_run("sm_90", compile="never") as launches:
            src, dst = (wp.zeros(256, dtype=float, device="cuda:0") for _ in range(2))
            mat, out = (wp.zeros((64, chosen(self.columns)), dtype=float, device="cuda:0") for _ in range(2))
            inputs = [src, mat, wp.zeros(256, dtype=int, device="cuda:0"), dst, out, chosen(self.n)]
            launch, dim = (wp.launch_tiled, [2]) if self.plain_dim is None else (wp.launch, chosen(self.plain_dim))
            options = {"inputs": inputs, "block_dim": chosen(self.block_dim), "device": "cuda:0"}
            launch(kernel, dim=dim, **options)
            if self.backward:
                launch(kernel, dim=dim, adjoint=True, adj_inputs=[*inputs[:-1], 0], **options)
        return launches.report() if self.owns_its_elements else without_array_races(launches.report())


def without_array_races(report):
    kept = tuple(each for each in report.findings if "race on the array" not in each.message)
    return replace(report, findings=kept)


def each_of(table):
    skipped = pytest.mark.skipif(RELEASE < (1, 20), reason="written in the language of Warp 1.20")
    return lambda test: skipped(pytest.mark.parametrize("twins", table.values(), ids=table)(test))


def said(report):
    return [(each.rule, each.severity, each.related[0].line if each.related else None) for each in report.findings]


def assert_only_the_faulty_twin_has(rule, twins, workspace):
    (line,) = [number for number, text in enumerate(twins.text(0).splitlines(), 1) if text.endswith("# !")]
    faulty, sound = (twins.report(workspace, side) for side in (0, 1))
    assert (said(faulty), said(sound)) == ([(rule, twins.severity, line)], []), [
        each.message for each in (*faulty.findings, *sound.findings)
    ]
    assert len(sound.kernels) == 1
