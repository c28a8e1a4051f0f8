"""This module holds Triton's side of the back-end protocol.

It has no files of its own: its kernels are found by dry runs.
"""

from contextlib import AbstractContextManager

from smemcheck.backends.protocol import Backend
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import Gpu
from smemcheck.model.outcome import Outcome


class TritonBackend(Backend):
    name = "triton"
    hint = "for a Triton program, use `smemcheck run`"

    def dry_run(self, gpu: Gpu, settings: Settings, outcome: Outcome) -> AbstractContextManager[object]:
        from smemcheck.backends.triton.stand_in import stand_in

        return stand_in(gpu, settings, outcome)
