import json

import pytest

from tests.ptx.harness import FIXTURES, HEADER, analyze, entry

WHOLE = (FIXTURES / "bad_tma_local_copy.debug.ptx").read_text()
USE = "prefetch.tensormap [%rd1];"


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.ptx", "", "empty"),
        ("a.ptx", "int main() {}", "not PTX"),
        ("a.ptx", "\x7fELF\2\1", "binary"),
        ("a.ptx", WHOLE[: len(WHOLE) // 2], "cut short"),
        ("a.ptx", WHOLE[: WHOLE.index("\t.file")], "cut short"),
        ("a.ptx", HEADER + entry() + "hello", "line 10: 'hello'"),
        ("a.ptx", HEADER + entry(parameters=".param x"), "declaration `.param x`"),
        ("a.ptx", HEADER + entry(USE + "bra nowhere;"), "no label `nowhere`"),
        ("a.ptx", HEADER + entry("\nadd.s32 %r1;" + USE), "line 8"),
        ("a.ptx", HEADER + entry(".shared .b8 [;"), "declaration"),
        ("compile_commands.json", "{", "not a compilation database"),
        ("compile_commands.json", '[{"file": 3}]', "not a compilation database"),
        ("compile_commands.json", json.dumps([{"file": "a.c", "command": "cc a.c"}]), "no CUDA source"),
        ("compile_commands.json", json.dumps([{"file": "a.cu"}]), "`command` or `arguments`"),
        ("compile_commands.json", json.dumps([{"file": "a.cu", "command": "nvcc 'a.cu"}]), "cannot be read"),
        ("compile_commands.json", json.dumps([{"file": "a.cu", "command": "nvcc a.cu"}]), "no such file"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_input_is_one_clear_gap(tmp_path, name, contents, message):
    (tmp_path / name).write_text(contents)
    (gap,) = analyze(tmp_path / name).gaps
    assert message in gap.message


def test_a_bad_file_does_not_stop_the_others_or_make_a_name_unknown(tmp_path):
    result = analyze(tmp_path / "gone.ptx", FIXTURES / "bad_tma_local_copy.ptx", dynamic_bytes={"in_the_other": 1})
    assert result.verdict == ["local-tensor-map", "unchecked"]


@pytest.mark.parametrize(("nvcc", "message"), [(None, "nvcc was not found on PATH"), ("no/nvcc", "at `no/nvcc`")])
def test_a_missing_nvcc(tmp_path, monkeypatch, nvcc, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_HOME", raising=False)
    monkeypatch.delenv("CUDA_PATH", raising=False)
    (tmp_path / "a.cu").write_text("__global__ void k() {}")
    (gap,) = analyze(tmp_path / "a.cu", nvcc=nvcc).gaps
    assert message in gap.message


def test_the_cpu_is_no_target():
    (gap,) = analyze(FIXTURES / "triton_scale.ptx", gpus=["cpu"]).gaps
    assert "`cpu`" in gap.message
