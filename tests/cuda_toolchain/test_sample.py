"""The sample, through the command line."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

SAMPLE = Path(__file__).parents[2] / "samples/cuda/tile_faults.cu"


def smemcheck(*arguments):
    return subprocess.run([sys.executable, "-m", "smemcheck", *map(str, arguments)], capture_output=True, text=True)


def check(source, types):
    result = smemcheck("check", source, "--gpu", "sm_90", "--arguments", f"histogram={types}", "--format", "json")
    return result.returncode, sorted(finding["rule"] for finding in json.loads(result.stdout)["findings"])


def test_it_has_its_three_faults():
    assert check(SAMPLE, "ptr,i32,ptr") == (1, ["argument-mismatch", "local-tensor-map", "under-allocation"])


def test_add_ignore_suppresses_its_faults_with_comments_alone(tmp_path):
    (copy := tmp_path / "faults.cu").write_text(SAMPLE.read_text())
    assert smemcheck("check", copy, "--gpu", "sm_90", "--add-ignore").returncode == 0
    assert check(copy, "ptr,i64,ptr") == (0, [])
    assert re.sub(r"  // smemcheck: ignore\[.*\]", "", copy.read_text()) == SAMPLE.read_text()


@pytest.mark.exhaustive
def test_the_fixes_in_its_comments_work(tmp_path):
    fixed = tmp_path / "fixed.cu"
    text = SAMPLE.read_text().replace("auto pixels =", "auto const& pixels =")
    fixed.write_text(text.replace("257>>>", "257 * sizeof(int)>>>"))
    assert check(fixed, "ptr,i64,ptr") == (0, [])


@pytest.mark.exhaustive
def test_explain_prints_the_layout():
    rows = [line.split() for line in smemcheck("explain", f"{SAMPLE}:histogram").stdout.splitlines()]
    assert ["2", "8", "8", "8", "i64", ".u64", "long"] in rows


def test_a_compile_error_exits_with_2(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k() { nonsense(); }")
    result = smemcheck("check", tmp_path / "k.cu")
    assert (result.returncode, "nonsense" in result.stdout) == (2, True)
