"""Runs one case file on the GPU and marks its launches in the output.  usage: gpu_worker CASE.py PADDING"""

import contextlib
import ctypes
import sys

import warp as wp

from tests.oracle.launches import import_case, wrap_launches, wrap_requests


def main(path, padding):
    requests = {}

    def pad(meta):
        requests.update(meta)
        return {key: size + padding if key.endswith("_smem_bytes") else size for key, size in meta.items()}

    @contextlib.contextmanager
    def marked(name):
        yield
        wp.synchronize()
        ctypes.CDLL(None).fflush(None)  # the device's printf goes through C's buffer
        print("LAUNCHED", name, requests[f"{case.kernel.get_mangled_name()}_cuda_kernel_{name}_smem_bytes"], flush=True)

    wrap_requests(pad)
    wp.config.verify_cuda = True
    case = import_case(path)
    wrap_launches(case.kernel, marked)
    case.launch("cuda:0")
    print("FINISHED", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
