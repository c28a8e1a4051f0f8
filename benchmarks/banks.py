"""Puts the counts of `--banks` beside ncu's, and its estimated gains beside measured ones. Needs a GPU and ncu.

usage: python benchmarks/banks.py [--copy FOLDER] PROGRAM [ARG...]

The program and each `--copy`, such as a package that it imports, are copied, and the copies are padded.
"""

import argparse
import csv
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WAVEFRONTS, TIME = "memory_l1_wavefronts_shared", "gpu__time_duration.sum"


def output_of(*command):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([".", os.environ.get("PYTHONPATH", "")])}
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)


def smemcheck(program, *options):
    arguments = ["run", "--banks", "--gpu", "sm_90", "--format", "json", "--timeout", "600", *options, *program]
    done = output_of(sys.executable, "-m", "smemcheck", *arguments)
    return json.loads(done.stdout), done.stderr


def counts_in(report):
    """Return the counts of each pass whose kernel has a name of its own."""
    names = [row["qualified_name"] for row in report["kernels"]]
    return {
        (row["qualified_name"], direction): row[direction]["banks"]
        for row in report["kernels"]
        for direction in ("forward", "backward")
        if row[direction] and "banks" in row[direction] and names.count(row["qualified_name"]) == 1
    }


def measured(program, passes):
    """Return the wavefronts of a block in each pass's first launch, and the median time of its launches in us."""
    patterns = {(name, way): name.replace(".", "__locals__") + rf"_[0-9a-f]*_cuda_kernel_{way}" for name, way in passes}
    options = ["--clock-control=none", "--cache-control=none", "--csv", "--print-units=base"]
    options += ["--kernel-name", f"regex:^({'|'.join(patterns.values())})", "--metrics", f"{WAVEFRONTS},{TIME}"]
    text = output_of("ncu", *options, sys.executable, *program).stdout
    rows = list(csv.DictReader(line for line in text.splitlines() if line.startswith('"')))
    found = {}
    for key, pattern in patterns.items():
        own = [row for row in rows if re.match(pattern, row["Kernel Name"])]
        wavefronts, times = ([number(row) for row in own if row["Metric Name"] == name] for name in (WAVEFRONTS, TIME))
        if own:
            blocks = math.prod(map(int, re.findall(r"\d+", own[0]["Grid Size"])))
            found[key] = wavefronts[0] / blocks, statistics.median(times) / 1000
    return found


def number(row):
    return float(row["Metric Value"].split()[0].replace(",", ""))


def show(report, program):
    counts = counts_in(report)
    found = measured(program, counts)
    for (name, direction), (wavefronts, time) in found.items():
        count = counts[name, direction]
        figures = f"{count['wavefronts']:,} wavefronts (ideal {count['ideal']:,}), ncu {wavefronts:,.0f}, {time:.1f} us"
        print(f"{name}, {direction}: {figures}", *count["assumptions"], sep="; ")
    for finding in report["findings"]:
        if finding["rule"] in ("bank-conflict", "unchecked"):
            print(f"  {finding['message']}: {finding['help']}")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--copy", type=Path, action="append", default=[])
    parser.add_argument("program", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for each in options.copy:
            shutil.copytree(each, Path(folder, each.name))
        program = [Path(shutil.copy(options.program[0], folder)).name, *options.program[1:]]
        os.chdir(folder)
        before = show(smemcheck(program)[0], program)
        report, account = smemcheck(program, "--fix", "--unsafe-fixes")
        print(
            account or "nothing was padded",
            *(each["help"] for each in report["findings"] if each["rule"] == "bank-conflict"),
            sep="\n",
        )
        if account:
            for key, (_, time) in show(report, program).items():
                print(f"{', '.join(key)}: measured {before[key][1] / time:.2f} times as fast")


if __name__ == "__main__":
    main()
