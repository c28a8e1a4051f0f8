"""The oracle: run case files on the CPU and say what they did with shared memory. It shares no code with smemcheck."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.oracle.instrument import instrument_for_cpu
from tests.oracle.measurement import Measurement

ROOT = Path(__file__).parents[2]


def environment(scratch, *sites):
    """For a worker that finds `sites` before the installed Warp and leaves files only in `scratch`."""
    path = [*map(str, sites), str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(path), "WARP_CACHE_PATH": scratch, "TMPDIR": scratch}


def measure(paths, jobs=1):
    """Return a Measurement for each path, in a dict."""
    paths = list(paths)
    with tempfile.TemporaryDirectory() as site, ThreadPoolExecutor(jobs) as pool:
        instrument_for_cpu(Path(site))
        shares = pool.map(lambda share: _run_worker(site, share), (paths[i::jobs] for i in range(jobs)))
        measured = {path: result for share in shares for path, result in share}
    return {path: measured[path] for path in paths}


def _run_worker(site, paths):
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.jsonl")
        command = [sys.executable, "-m", "tests.oracle.cpu_worker", results, *paths]
        done = subprocess.run(command, env=environment(scratch, site), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"the oracle's worker failed:\n{done.stderr}")
        rows = [Measurement.from_json(json.loads(line)) for line in results.read_text().splitlines()]
    return list(zip(paths, rows, strict=True))
