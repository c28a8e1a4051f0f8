"""Measures case files, with an instrumented Warp first on the path.  A path a line in, a JSON answer a line out.

Each case runs in a fork, so it can crash or change Warp's state, while all share one precompiled header.
"""

import contextlib
import dataclasses
import json
import os
import signal
import sys
import tempfile

import warp as wp
from warp._src import codegen, context

from tests.oracle.launches import import_case, wrap_launches, wrap_requests
from tests.oracle.measurement import Measurement
from tests.oracle.probe import Probe

SECONDS_PER_CASE = 120


def record_builtins():
    called, add_call = set(), codegen.Adjoint.add_call

    def recording(adjoint, function, *args, **options):
        if function.is_builtin():
            called.add(function.key)
        return add_call(adjoint, function, *args, **options)

    codegen.Adjoint.add_call = recording
    return called


def leave_cpu_scratch_out_of_requests():
    """In a CPU build these two add their scratch to the request. In a CUDA build they add nothing."""
    for name in context.builtin_functions.keys() & {"tile_lu", "tile_ldlt"}:
        for overload in context.builtin_functions[name].overloads:
            dispatch = overload.lto_dispatch_func
            overload.lto_dispatch_func = lambda *args, call=dispatch, **options: (*call(*args, **options)[:3], 0)


def run_case(path, probe):
    requests, passes = {}, {}
    wrap_requests(lambda meta: requests.update(meta) or meta)
    builtins = record_builtins()
    case = import_case(path)

    @contextlib.contextmanager
    def measured(name):
        probe.clear()
        yield
        requested = requests[f"{case.kernel.get_mangled_name()}_cuda_kernel_{name}_smem_bytes"]
        launch = probe.read(requested, case.BLOCK_DIM)
        passes[name] = launch.worst(passes.get(name, launch))

    wrap_launches(case.kernel, measured)
    case.launch("cpu")
    return Measurement(passes, builtins=tuple(sorted(builtins)))


def run_in_fork(path, probe):
    with tempfile.TemporaryFile("w+") as answer, tempfile.TemporaryFile("w+", errors="replace") as output:
        child = os.fork()
        if child == 0:
            try:
                signal.alarm(SECONDS_PER_CASE)
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
                json.dump(dataclasses.asdict(run_case(path, probe)), answer)
                answer.flush()
            except Exception as error:
                os.write(2, f"\nerror: {type(error).__name__}: {error}".encode())
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        output.seek(0)
        if text := answer.read():
            return json.loads(text)
        said = output.read()
        cause = said[said.find("error:") :][:800] if status == 0 else f"crashed: {signal.Signals(-status).name}"
        return {"passes": {}, "failure": cause}


def main():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Warp prints a banner
    wp.config.enable_cpu_blocks = True  # before 1.18 this does nothing, and a block is one thread
    wp.config.optimization_level = 0  # compiling takes far longer than running
    wp.config.cache_kernels = False  # a cached module skips the front end, which is where the request is read
    wp.init()
    if hasattr(context.runtime, "get_clang_pch_dir"):
        context.runtime.get_clang_pch_dir()
    leave_cpu_scratch_out_of_requests()
    probe = Probe()
    for line in sys.stdin:
        print(json.dumps(run_in_fork(line.rstrip("\n"), probe)), file=answers, flush=True)


if __name__ == "__main__":
    main()
