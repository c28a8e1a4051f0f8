"""Where the system cannot stop native writes, this module runs only the programs and code that are known to make none.

That is macOS, Windows, and a Linux with neither seccomp's user notification nor Landlock.
"""

import errno
import os
import shutil
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from smemcheck.support import accounting
from smemcheck.support.callers import is_users, module_name, running_frames
from smemcheck.support.paths import is_standard
from smemcheck.workers.protection import known_programs, view
from smemcheck.workers.protection.routing import route
from smemcheck.workers.protection.view import Function

# Their native code writes no named file, or only in functions that `libraries` diverts or that are refused below.
_KNOWN_PACKAGES = {
    *("smemcheck", "warp", "numpy", "scipy", "jax", "jaxlib", "ml_dtypes", "torch", "triton", "pandas", "h5py", "pxr"),
    *("mujoco", "glfw", "OpenGL", "PIL", "matplotlib", "contourpy", "kiwisolver", "joblib", "threadpoolctl"),
    *("yaml", "markupsafe", "msgspec", "psutil", "pydantic_core", "tree_sitter", "tree_sitter_cuda"),
}
_WRITING_PARTS = ("_tkinter", "scipy.io._fast_matrix_market")
_CANNOT_EXECUTE = 126 << 8  # as a shell reports it to `os.system`
_REASON = "this system cannot keep it from writing to your files"

is_active = False
listeners: list[Callable[[str], None]] = []  # each is told why a program was not started
_refused_code: list[str] = []


class Refused(PermissionError):
    def __init__(self, what: str) -> None:
        super().__init__(errno.EACCES, f"{what}, since {_REASON}")


def install() -> None:
    """Install the restrictions for the rest of the process."""
    global is_active
    is_active = True
    sys.addaudithook(_audit)
    route("os", "system", _failing_as_a_shell_would)
    route("builtins", "__import__", _importing_lazily)
    route("pxr.Sdf", "Layer.Save", lambda real, layer, *rest: _save_layers([layer], real, layer, *rest))
    route("pxr.Usd", "Stage.Save", lambda real, stage: _save_layers(stage.GetUsedLayers(), real, stage))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if (check := _CHECKS.get(event)) is not None and not accounting.this_thread.is_own_work:
        with accounting.own_work():
            check(*arguments)


def _starting(program: Any, command: Any, environment: Any) -> None:
    if isinstance(command, str | bytes):  # as on Windows
        command = known_programs.words_of(os.fsdecode(command))
    program = os.fsdecode(program or command[0])
    if not known_programs.is_harmless(program, command, environment):
        if not os.path.dirname(program) and not shutil.which(
            program, path=os.pathsep.join(os.get_exec_path(environment))
        ):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)  # which callers expect
        is_shell = len(command) == 3 and command[1] == "-c" and program.endswith("sh")
        _refuse_program(command[2] if is_shell else program)


def _starting_line(line: Any) -> None:
    if not known_programs.is_harmless_line(os.fsdecode(line), None):
        _refuse_program(line)


def _refuse_program(program: Any, *rest: Any) -> NoReturn:
    first_word = os.fsdecode(program).strip().partition(" ")[0]
    refusal = Refused(f"`{os.path.basename(first_word)}` was not started")
    for listener in listeners:
        listener(str(refusal.strerror))
    raise refusal


def _failing_as_a_shell_would(real: Function, command: Any) -> Any:
    try:
        return real(command)
    except Refused:
        return _CANNOT_EXECUTE


def _loading(module: str, file: str | None, *rest: Any) -> None:
    """Only an extension module's event comes with its file."""
    if file is not None and (module.startswith(_WRITING_PARTS) or not _is_known(module, file)):
        _refused_code.append(module)
        raise ImportError(f"the native code of `{module}` was not loaded, since {_REASON}", name=module)


def _finding_function(library: object, name: object) -> None:
    callers = (frame for frame in running_frames() if not module_name(frame).startswith(("ctypes", __name__)))
    if (caller := next(callers, None)) and not _is_known(module_name(caller), caller.f_code.co_filename):
        _refused_code.append(module_name(caller))
        raise Refused(f"the native function `{name}` was not called")


def _is_known(module: str, file: str) -> bool:
    return is_standard(file) or module.partition(".")[0] in _KNOWN_PACKAGES


def _connecting(database: Any) -> None:
    """`libraries` hands SQLite the copy, so this is for a call that has gone round it."""
    name = os.fsdecode(database)
    if name not in ("", ":memory:") and not name.startswith("file:") and view.is_protected(name):
        raise Refused(f"{name} was not opened by SQLite")


def _save_layers(layers: Any, real: Function, /, *arguments: Any) -> Any:
    """USD saves a layer to the file that it came from."""
    with accounting.own_work():
        for layer in layers:
            if layer.dirty and layer.realPath and view.is_protected(layer.realPath):
                raise Refused(f"{layer.realPath} was not saved by USD")
    return real(*arguments)


_CHECKS: dict[str, Callable[..., None]] = {
    "subprocess.Popen": lambda program, command, folder, environment: _starting(program, command, environment),
    "os.posix_spawn": _starting,
    "os.exec": _starting,
    "os.spawn": lambda mode, *rest: _starting(*rest),
    "os.system": _starting_line,
    "os.startfile": _refuse_program,
    "import": _loading,
    "ctypes.dlsym": _finding_function,
    "sqlite3.connect": _connecting,
}


def _importing_lazily(real: Function, name: str, *rest: Any, **options: Any) -> Any:
    """Let the project's import of a refused library succeed, so that it runs until it uses the library."""
    refused_before = len(_refused_code)
    try:
        return real(name, *rest, **options)
    except (ImportError, Refused):
        importer = rest[0].get("__file__") if rest and rest[0] else None
        if len(_refused_code) == refused_before or not importer or not is_users(importer):
            raise
        return _Unloaded(_refused_code[-1].partition(".")[0])


class _Unloaded:
    """This is a library that was not loaded, or anything in it."""

    def __init__(self, library: str) -> None:
        self.__library = library

    def __getattr__(self, name: str) -> "_Unloaded":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __or__(self, other: object) -> "_Unloaded":  # in an annotation
        return self

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise Refused(f"the native code of `{self.__library}` was not loaded")

    __ror__ = __or__
    __bool__ = __eq__ = __getitem__ = __index__ = __mro_entries__ = __str__ = __call__
    __hash__ = object.__hash__
