"""Running nvcc: its flags, its errors, the cache, and what is left behind."""

import functools
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.ptx.harness import analyze

SIZED = "__global__ void k(int i) { __shared__ volatile char fixed[SIZE]; fixed[i] = 1; }\n"
SLOW = """
template <int A, int B> __device__ void grow(volatile int* p) {
  if constexpr (A > 0) { grow<A - 1, 2 * B>(p); grow<A - 1, 2 * B + 1>(p); } else p[B] = B;
}
__global__ void k(int* p) { grow<17, 1>(p); }
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def static(result):
    return result.kernel.forward.static.low


def test_the_cache_is_used_and_never_stale(tmp_path, monkeypatch):
    source = write(tmp_path / "k.cu", '#include "size.h"\n' + SIZED)
    header = write(tmp_path / "late/size.h", "#ifndef SIZE\n#define SIZE 10\n#endif\n")
    options = {"cache": True, "include": (str(tmp_path / "early"), str(tmp_path / "late"))}
    assert static(analyze(source, **options)) == 10
    (stored,) = Path(os.environ["SMEMCHECK_CACHE_DIR"], "builds").glob("[!.]*")
    written = stored.stat().st_mtime_ns
    assert static(analyze(source, **options)) == 10
    assert stored.stat().st_mtime_ns == written
    stored.write_bytes(b"damaged")
    assert static(analyze(source, **options)) == 10

    assert static(analyze(source, define=("SIZE=20",), **options)) == 20
    before = header.stat()
    header.write_text(header.read_text().replace("10", "30"))
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert static(analyze(source, **options)) == 30
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-DSIZE=40")
    assert static(analyze(source, **options)) == 40
    monkeypatch.delenv("NVCC_APPEND_FLAGS")
    write(tmp_path / "early/size.h", "#define SIZE 50\n")
    assert static(analyze(source, **options)) == 50


@pytest.mark.parametrize("form", ["command", "arguments"])
def test_a_compilation_database_is_followed_and_its_outputs_are_not_written(tmp_path, form):
    write(tmp_path / "my src/k.cu", "#include <size.h>\n" + SIZED)
    write(tmp_path / "inc/size.h", "#define SIZE (BASE + __CUDA_ARCH__)\n")
    words = ["nvcc", "-I../inc", "-DBASE=1", "-gencode", "arch=compute_86,code=sm_86", "-MD", "-MF", "k.d", "--keep"]
    words += ["-x", "cu", "-c", "../my src/k.cu", "-o", "k.o"]
    entries = [
        {"directory": str(tmp_path / "build"), "file": "../my src/k.cu"}
        | {form: words if form == "arguments" else shlex.join(words)},
        {"directory": str(tmp_path), "file": "host.cpp", "command": "c++ -c host.cpp"},
    ]
    database = write(tmp_path / "build/compile_commands.json", "")
    database.write_bytes(json.dumps(entries, indent=1).replace("\n", "\r\n").encode("utf-8-sig"))
    files = sorted(tmp_path.rglob("*"))
    result = analyze(database, cache=True)
    assert (static(result), result.kernel.span.file) == (861, str(tmp_path / "my src/k.cu"))
    assert static(analyze(database, gpus=["sm_80"])) == 801
    assert sorted(tmp_path.rglob("*")) == files


def test_each_gpu_gets_its_own_compile_and_equal_results_one_row(tmp_path):
    source = write(tmp_path / "k.cu", "#define SIZE (__CUDA_ARCH__ >= 900 ? 200 : 100)\n" + SIZED)
    kernels = analyze(source, gpus=["sm_80", "sm_86", "sm_90", "cpu"]).kernels
    assert {each.only_gpus: each.forward.static.low for each in kernels} == {("sm_80", "sm_86"): 100, ("sm_90",): 200}


def test_static_memory_over_the_cap_is_a_finding(tmp_path):
    result = analyze(write(tmp_path / "k.cu", SIZED), gpus=["sm_86"], define=("SIZE=49153",))
    assert result.verdict == ["over-limit"]


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize(
    ("text", "message"), [("\n__global__ void k() { nonsense(); }", "nonsense"), ("\n#include <gone.h>\n", "gone.h")]
)
def test_a_compile_error_is_quoted_at_its_line(tmp_path, text, message, cache):
    (gap,) = analyze(write(tmp_path / "k.cu", text), cache=cache).gaps
    assert message in gap.message
    assert gap.span.line == 2


def test_ignores_and_templates_with_no_instance(tmp_path):
    text = (
        "// smemcheck: ignore[over-limit]\r\n__global__ void\r\nfirst(int a,\r\n"
        " int b) {  // smemcheck: ignore[unchecked]\r\n}\r\n"
        "__global__ void second() {}\r\n"
        "template <int N>\r\n__global__ void __launch_bounds__(N) never() {}\r\n"
    )
    (tmp_path / "k.cu").write_bytes(text.encode("utf-8-sig"))
    result = analyze(tmp_path / "k.cu")
    assert [kernel.ignores for kernel in result.kernels] == [("over-limit", "unchecked"), ()]
    assert [(note.span.line, "`never`" in note.message) for note in result.notes] == [(8, True)]


def test_a_library_header_is_never_the_place_of_a_finding(tmp_path):
    warm = 'asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");'
    write(
        tmp_path / "lib/warm.cuh", f"#include <cuda.h>\n__device__ __noinline__ void warm(CUtensorMap map) {{ {warm} }}"
    )
    text = "#include <warm.cuh>\n__global__ void k(const __grid_constant__ CUtensorMap map) {\n  warm(map);\n}\n"
    (finding,) = analyze(write(tmp_path / "k.cu", text), include=(str(tmp_path / "lib"),)).findings
    assert {(Path(place.file).name, place.line) for place in finding.related} == {("k.cu", 3)}


def test_a_timeout_stops_the_compile(tmp_path):
    (gap,) = analyze(write(tmp_path / "k.cu", SLOW), timeout=1).gaps
    assert "timed out" in gap.message


def processes_that_name(path):
    return [line for line in subprocess.getoutput("ps -ww -eo args").splitlines() if str(path) in line]


def test_an_interrupt_leaves_no_process_and_no_file(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [sys.executable, "-m", "smemcheck", "check", "--no-cache", str(write(tmp_path / "k.cu", SLOW))]
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, preexec_fn=heed) as process:
        while not any("cicc" in line for line in processes_that_name(scratch)):
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=20)[1]
    assert processes_that_name(scratch) == []
    assert list(scratch.iterdir()) == []
