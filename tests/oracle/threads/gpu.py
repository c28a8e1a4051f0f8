"""Runs programs on a GPU, on stock Warp and under compute-sanitizer, and lists what went wrong there."""

import contextlib
import math
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

from tests.oracle.workers import environment

TOOLS = ("memcheck", "racecheck", "synccheck")
# After its stock run, a faulty program gets only the runs that could show its first fault. A sound one gets them all.
RUNS_FOR = {
    "tile-overrun": ("memcheck", "debug"),
    "out-of-bounds": ("memcheck", "debug"),
    "misaligned-access": ("memcheck",),
    "divergent-barrier": ("synccheck", "racecheck"),
    "data-race": ("racecheck",),
    "repeated-update": ("racecheck",),
    "uninitialized-read": (),
    "wrong-strides": (),
    "block-mismatch": (),
    "wrong-gradient": (),
}
SANITIZER_REPORT = re.compile(
    r"(?m)^=+ (Invalid |Misaligned|Barrier error|(Error|Warning): .*(Race|hazard)|Trace/breakpoint|Illegal|Warp ).*"
)
SOUND_PER_PROCESS = 4
NO_ANSWER = "no answer"


class Confirmation:
    """`rows` holds the oracle's measurement of each program, by path. All runs end within `seconds`."""

    def __init__(self, rows, scratch, seconds):
        self._rows = rows
        self._settings = environment(scratch) | {"OPENBLAS_NUM_THREADS": "1"}
        self._deadline = time.monotonic() + seconds
        self._lock = os.path.join(scratch, "whole GPU")

    def results(self, paths, jobs):
        """Each path with {"symptoms": {what: a line that shows it}}, as they end. Those that may hang go last."""
        sound = [path for path in paths if not self._rows[path]["faults"]]
        calm = [sound[start : start + SOUND_PER_PROCESS] for start in range(0, len(sound), SOUND_PER_PROCESS)]
        calm += [[path] for path in paths if path not in sound and not self._may_hang(path)]
        for groups in (calm, [[path] for path in paths if self._may_hang(path)]):
            with ThreadPoolExecutor(jobs) as pool:
                for done in as_completed([pool.submit(self._confirm, group) for group in groups]):
                    with contextlib.suppress(TimeoutError):
                        yield from done.result().items()

    def _may_hang(self, path):
        return any(fault["rule"] in ("divergent-barrier", "block-mismatch") for fault in self._rows[path]["faults"])

    def _confirm(self, group):
        faults = self._rows[group[0]]["faults"]
        seen = {path: {} for path in group}
        for run in ("stock", *(RUNS_FOR[faults[0]["rule"]] if faults else (*TOOLS, "debug"))):
            for path, symptoms in self._symptoms_of_each(group, run).items():
                seen[path] |= symptoms
            if faults and seen[group[0]].keys() & {*TOOLS, "hang", NO_ANSWER}:
                break
        return {path: {"symptoms": symptoms} for path, symptoms in seen.items()}

    def _symptoms_of_each(self, group, run):
        """A report does not say whose it is, so a group that is not clean runs again one by one."""
        symptoms = _symptoms(run, self._run(group, run), rows=[self._rows[path] for path in group])
        if not symptoms or len(group) == 1:
            return dict.fromkeys(group, symptoms)
        return {path: self._symptoms_of_each([path], run)[path] for path in group}

    def _run(self, group, run):
        seconds_left = self._deadline - time.monotonic()
        if seconds_left <= 0:
            raise TimeoutError
        command = [sys.executable, "-m", "tests.oracle.threads.gpu_worker", run, *map(str, group)]
        if self._may_hang(group[0]):
            command += ["--alone", self._lock]
        if run in TOOLS:
            command = ["compute-sanitizer", "--tool", run, "--print-limit", "3", *command]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
        with subprocess.Popen(command, env=self._settings, start_new_session=True, **output) as process:
            try:
                return process.communicate(timeout=seconds_left)[0]
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)  # the sanitizer's child too
                raise TimeoutError from None


def _symptoms(run, output, rows):
    if "LOADED" not in output:
        return {NO_ANSWER: f"did not build for {run}: {output[-400:]}"}
    if report := SANITIZER_REPORT.search(output):
        return {run: report[0].lstrip("= ")}
    if run == "debug" and (assertion := re.search(r"(?m)^.*(tile index out of bounds|Assertion).*", output)):
        return {"Warp's assertion": assertion[0][-200:]}
    if error := re.search(r"CUDA error \d+[^(\n]*", output):
        return {"CUDA error": error[0]}
    if "Traceback" in output:
        return {NO_ANSWER: f"the {run} run failed: {output[-400:]}"}
    if "FINISHED" not in output:
        return {"hang": f"the {run} run ended with: {output[-200:]}"}
    if run in TOOLS and "SUMMARY" not in output:
        return {NO_ANSWER: f"{run} gave no summary: {output[-400:]}"}
    return _wrong_totals(output, rows) if run == "stock" else {}


def _wrong_totals(output, rows):
    for row, line in zip(rows, re.findall(r"(?m)^TOTALS (.*)", output), strict=True):
        totals = [float(total) for total in line.split()]
        if not all(map(math.isfinite, totals)):
            return {"NaN": line}
        # What a faulty program gave on the CPU means nothing, so it is held only against itself.
        reference = totals[0] if row["faults"] else row["total"]
        if not all(math.isclose(total, reference, rel_tol=1e-5, abs_tol=1e-3) for total in totals):
            return {"other numbers": f"{line}, against {reference}"}
    return {}
