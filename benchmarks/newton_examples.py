"""Runs each of Newton's examples that needs no download, and counts those that reach their end. Needs newton.

usage: python benchmarks/newton_examples.py [--verb run|sanitize] [--jobs N] [--frames N] [--gpu NAME] [PATTERN...]

Run it with newton alone installed, or with the releases that its extras pin: its MuJoCo solver fails on others.
An example that stops for want of a package is left out of the count. A pattern such as `mpm_*` picks examples by name.
"""

import argparse
import fnmatch
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

DOWNLOAD = re.compile(r"\bdownload_\w+\(")
MISSING_PACKAGE = re.compile(r"\b(?:ModuleNotFoundError|ImportError)\b")
INTERRUPTED = re.compile(r" (?:stopped|timed out|crashed)\b")


class Result(NamedTuple):
    verdict: str  # "ended", "stopped" or "needs a package"
    detail: str


def find_examples(patterns):
    home = Path(importlib.util.find_spec("newton").origin).parent / "examples"
    examples = {path.stem.removeprefix("example_"): path for path in sorted(home.glob("*/example_*.py"))}
    return {name: path for name, path in examples.items() if any(fnmatch.fnmatch(name, each) for each in patterns)}


def run_example(path, options):
    command = [sys.executable, "-m", "smemcheck", options.verb, "--format", "json", "--gpu", options.gpu]
    command += ["--timeout", str(options.timeout), "-m", f"newton.examples.{path.parent.name}.{path.stem}"]
    command += ["--viewer", "null", "--num-frames", str(options.frames)]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not done.stdout:
        return Result("stopped", done.stderr.strip())
    report = json.loads(done.stdout)
    for finding in report["findings"]:
        message = finding["message"]
        if finding["severity"] == "unchecked" and finding["kernel"] is None and INTERRUPTED.search(message):
            verdict = "needs a package" if MISSING_PACKAGE.search(message) else "stopped"
            return Result(verdict, message[INTERRUPTED.search(message).end() :].strip())
    lines = [f"{len(report['kernels'])} kernels, {report['coverage']['executed']} executed and watched"]
    for each in report["findings"]:
        lines.append(f"{each['severity']}[{each['rule']}] {each['file']}:{each['line']}: {each['message']}")
    return Result("ended", "\n    ".join(lines))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN")
    parser.add_argument("--verb", choices=["run", "sanitize"], default="run")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--frames", type=int, default=2)
    parser.add_argument("--gpu", default="h100")
    parser.add_argument("--timeout", type=int, default=240, help="seconds for each example")
    options = parser.parse_args()
    examples = find_examples(options.patterns)
    local = {name: path for name, path in examples.items() if not DOWNLOAD.search(path.read_text(encoding="utf-8"))}

    def run_and_show(name):
        started = time.perf_counter()
        verdict, detail = run_example(local[name], options)
        print(f"{name:<38} {time.perf_counter() - started:4.0f} s  {verdict}: {detail}", flush=True)
        return verdict

    with ThreadPoolExecutor(options.jobs) as pool:
        verdicts = Counter(pool.map(run_and_show, local))
    print(
        f"{verdicts['ended']} of {verdicts['ended'] + verdicts['stopped']} reach their end. Of Newton's "
        f"{len(examples)}, {len(examples) - len(local)} need a download and {verdicts['needs a package']} a package."
    )


if __name__ == "__main__":
    main()
