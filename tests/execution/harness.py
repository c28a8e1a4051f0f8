"""Small kernels of one shape, launched under `smemcheck.sanitize`. They share one precompiled header."""

import textwrap
from typing import NamedTuple

import numpy as np
import pytest

import smemcheck
from tests.support import RELEASE

BLOCKS, THREADS = 3, 64
SOURCE = np.random.default_rng(0).uniform(1.0, 2.0, (BLOCKS, THREADS)).astype(np.float32)
needs_execution = pytest.mark.skipif(RELEASE < (1, 18), reason="`sanitize` needs Warp 1.18")

_MODULE = '''
import warp as wp

wp.set_module_options({{"enable_backward": {backward}}})


@wp.func_native("__syncthreads();")
def barrier(): ...


@wp.func_native(r"""
    const int t = threadIdx.x, lane = t % 32;
{native}
    return x;
""")
def native(x: float, src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)) -> float: ...

{helpers}

@wp.kernel
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    b, t = wp.tid()
    x = src[b, t]
{body}
'''


class Outcome(NamedTuple):
    findings: list
    result: np.ndarray

    @property
    def rules(self):
        return sorted({each.rule for each in self.findings})

    def marked(self, mark="fault"):
        """The findings that point at a line with this comment."""
        return [each for each in self.findings if any(place.source.endswith(f" {mark}") for place in each.related)]

    def text(self):
        return " ".join(f"{each.message} {' '.join(place.message for place in each.related)}" for each in self.findings)


def module_text(body="dst[b, t] = native(x, src, dst)", *, native="", helpers="", backward=False):
    parts = {"body": body, "native": native}
    indented = {name: textwrap.indent(textwrap.dedent(text).strip("\n"), "    ") for name, text in parts.items()}
    return _MODULE.format(backward=backward, helpers=textwrap.dedent(helpers), **indented)


def load_kernel(workspace, **parts):
    return workspace.load(module_text(**parts)).kernel


def launch(kernel, *, backward=False, findings=None):
    """Return `dst` or, with `backward`, the gradient of its sum. What smemcheck raises is added to `findings`."""
    import warp as wp

    src = wp.array(SOURCE, requires_grad=backward, device="cuda:0")
    dst = wp.zeros_like(src)
    try:
        with wp.Tape() as tape:
            wp.launch_tiled(kernel, dim=[BLOCKS], inputs=[src, dst], block_dim=THREADS, device="cuda:0")
        if backward:
            tape.backward(grads={dst: wp.ones_like(dst)})
    except smemcheck.SharedMemoryError as error:
        findings += error.report.findings
    return (src.grad if backward else dst).numpy()


def execute(workspace, **parts):
    kernel, findings = load_kernel(workspace, **parts), []
    with smemcheck.sanitize(strict=True):
        return Outcome(findings, launch(kernel, backward=parts.get("backward", False), findings=findings))


def twins(text):
    """`«faulty¦sound»` gives the two versions of a text."""
    versions = ["", ""]
    for number, part in enumerate(text.replace("»", "«").split("«")):
        for side, each in enumerate(part.split("¦") if number % 2 else [part, part]):
            versions[side] += each
    return versions


def sides_of(parts):
    """Return the parts of the faulty kernel, and those of the sound one."""
    versions = {name: twins(text) if isinstance(text, str) else [text, text] for name, text in parts.items()}
    return [{name: each[side] for name, each in versions.items()} for side in (0, 1)]
