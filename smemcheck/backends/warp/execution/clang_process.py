"""The program that compiles one file with Warp's Clang. A process of its own keeps its errors and crashes apart.

It is run as a script, with no site packages:
clang_process.py LIBRARY SOURCE INCLUDES OBJECT LEVEL BLOCK_DIM PCH FLAG...
"""

import ctypes
import os
import sys


def main(
    library: str, source: str, includes: str, output: str, level: str, block_dim: str, pch: str, *flags: str
) -> int:
    no, yes = ctypes.c_bool(False), ctypes.c_bool(True)
    with open(source, "rb") as stream:
        text = stream.read()
    status: int = ctypes.CDLL(library).wp_compile_cpp(
        text,
        *map(os.fsencode, (source, includes, output)),
        no,  # debug
        no,  # verify_fp
        yes,  # fuse_fp
        no,  # tiles in stack memory
        (ctypes.c_char_p * (len(flags) + 1))(*map(os.fsencode, flags), None),
        int(level),
        no,  # verbose
        yes,  # use a precompiled header, if there is a folder for it
        os.fsencode(pch) or None,
        int(block_dim),
    )
    return status


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]) != 0)  # LLVM takes a while to shut down
