"""What is kept of a real build's command line."""

import json

import pytest

from smemcheck.backends.cuda.toolchain.database import cuda_sources
from smemcheck.backends.cuda.toolchain.flags import for_ptx


@pytest.mark.parametrize(
    ("command", "kept", "targets"),
    [
        ("nvcc -O3 -MD -MT k.o -MF k.d -x cu -c ../k.cu -o k.o", "-O3", ""),
        ("ccache /cuda/nvcc -dc --keep-dir=x -keep ../k.cu && touch done", "-rdc=true", ""),
        ("nvcc -Xcompiler -c -Xptxas -v -G ../k.cu", "-Xcompiler -c -Xptxas -v -G", ""),
        ("nvcc -gencode arch=compute_80,code=sm_86 -gencode=arch=compute_90a,code=sm_90a ../k.cu", "", "sm_80 sm_90a"),
        ('nvcc "--generate-code=arch=compute_89,code=[compute_89,sm_89]" ../k.cu', "", "sm_89"),
        ("nvcc -arch native -DN=1 ../k.cu", "-DN=1", ""),
        ("nvcc --options-file more.rsp ../k.cu", "-I../inc", "sm_75"),
        ("clang++ -Wall -I inc -DA --cuda-gpu-arch=sm_80 -std=gnu++20 -c ../k.cu", "-I inc -DA -std=c++20", "sm_80"),
    ],
)
def test_flags(tmp_path, command, kept, targets):
    (tmp_path / "more.rsp").write_text('-I"../inc" -arch=sm_75\r\n-o x.o')
    database = json.dumps([{"directory": ".", "file": "../k.cu", "command": command}])
    (source,) = cuda_sources(str(tmp_path / "compile_commands.json"), database)
    assert source.path == str(tmp_path.parent / "k.cu")
    assert for_ptx(source.arguments, source.folder) == (tuple(kept.split()), tuple(targets.split()))
