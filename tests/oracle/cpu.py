"""The oracle: run case files on the CPU and say what they did with shared memory. It shares no code with smemcheck."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

from tests.oracle.instrument import instrument_for_cpu
from tests.oracle.measurement import Measurement

ROOT = Path(__file__).parents[2]


def environment(scratch, *sites):
    """For a worker that finds `sites` before the installed Warp and leaves files only in `scratch`."""
    path = [*map(str, sites), str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(path), "WARP_CACHE_PATH": scratch, "TMPDIR": scratch}


class Oracle:
    """Use as a context manager. Raises CannotInstrument on a Warp whose headers it does not know."""

    def __init__(self, jobs=1):
        self._jobs = jobs
        self._idle = queue.SimpleQueue()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            site = instrument_for_cpu(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            for _ in range(self._jobs):
                scratch = stack.enter_context(tempfile.TemporaryDirectory())
                command = [sys.executable, "-m", "tests.oracle.cpu_worker"]
                # The worker forks, so nothing in it may start a thread.
                settings = environment(scratch, site) | {"OPENBLAS_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
                worker = subprocess.Popen(command, env=settings, stdin=PIPE, stdout=PIPE, text=True)
                self._idle.put(stack.enter_context(worker))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    def measure(self, path):
        worker = self._idle.get()
        try:
            print(Path(path).resolve(), file=worker.stdin, flush=True)
            answer = worker.stdout.readline()
        finally:
            self._idle.put(worker)
        if not answer:
            raise RuntimeError(f"the oracle's worker stopped with status {worker.wait()}")
        return Measurement.from_json(json.loads(answer))

    def measure_all(self, paths):
        paths = list(paths)
        with ThreadPoolExecutor(self._jobs) as pool:
            return dict(zip(paths, pool.map(self.measure, paths), strict=True))
