"""This module keeps account of all that a job's result can depend on, or finds that this cannot be done."""

import contextlib
import linecache
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from types import FrameType, ModuleType
from typing import Any

import msgspec

from smemcheck.support import accounting
from smemcheck.support.callers import is_projects_call, is_users, module_name, running_frames
from smemcheck.support.errors import is_debugging
from smemcheck.support.patching import Patches
from smemcheck.support.paths import OWN_FOLDER, is_installed, is_standard
from smemcheck.workers import questions
from smemcheck.workers.messages import Inputs
from smemcheck.workers.native_reads import NativeReads
from smemcheck.workers.protection import view
from smemcheck.workers.questions import Question

_UNACCOUNTABLE = {
    "socket.connect": "it used the network",
    "socket.sendto": "it used the network",
    "winreg.OpenKey": "it read the registry",
}
_NATIVE_WITHOUT_READS = ("numpy", "msgspec", "psutil", "tree_sitter", "tree_sitter_cuda", "warp")
_STANDARD_WITH_READS = ("_dbm", "_gdbm")
_READERS_OF_CODE = ("importlib._bootstrap", "importlib._bootstrap_external", "inspect", "linecache", "runpy")
_TIMELESS = ("/dev/null", "/dev/zero", "/dev/urandom", "/dev/random")


class Footprint(accounting.Ledger):
    """Each question is answered before the job's own read, so a file that changes later spoils the entry."""

    def __init__(self, scratch: str, is_caching: bool) -> None:
        self.wants_replays = is_caching
        self.obstacle = ""  # the first reason why the job cannot be accounted for
        self._own = (OWN_FOLDER, scratch + os.sep)
        self._project = os.getcwd()
        self._asked: set[Question] = set()
        self._answers: dict[Question, str] = {}
        self._packed: list[bytes] = []
        self._sources: set[str] = set()
        self._modules: set[str] = set()
        self._variables: set[bytes] = set()
        self._whole_environment = False
        self._edited: Collection[str] = ()
        self._native: NativeReads | None = None
        self._is_toolchain = True
        self._is_accounted_for = True
        self._bodies: set[accounting.Body] = set()
        self._replays: list[object] = []

    def watch(self) -> None:
        """Watch for the rest of the process."""
        self._note_start_up()
        accounting.ledger = self
        patches = Patches()
        patches.wrap(type(os.environ), "__getitem__", self._noting_variable)
        for name in ("__iter__", "__len__", "__repr__"):
            patches.wrap(type(os.environ), name, self._noting_environment)
        patches.wrap(linecache, "getlines", self._noting_lines)
        sys.addaudithook(self._audit)
        sys.meta_path.insert(0, self)

    def begin_users_code(self, edited: Collection[str]) -> None:
        self._is_toolchain, self._edited = False, edited

    def end_stage(self) -> None:
        """Pack what has been asked so far, once for all the jobs that follow from here."""
        self._note_modules()
        self._note_native_reads()
        self._packed.append(questions.pack(self._answers))
        self._answers = {}

    def inputs(self) -> Inputs | None:
        self.end_stage()
        if not self._is_accounted_for:
            return None
        bodies = tuple(each for each in self._bodies if each == accounting.EVERY_BODY or is_users(each[0]))
        replays = msgspec.msgpack.encode(self._replays)
        return Inputs(tuple(self._packed), tuple(self._variables), self._whole_environment, bodies, replays)

    def sources(self) -> tuple[str, ...]:
        with accounting.own_work():
            return tuple(sorted(filter(os.path.isfile, self._sources)))

    def read(self, path: str) -> None:
        if self._counts(path):
            is_source = path.endswith(".py") and is_users(path)
            self._ask("source" if is_source and _is_read_as_code() else "content", path)
            if is_source and not self._is_toolchain:
                self._sources.add(os.path.normpath(path))

    def looked_at(self, path: str) -> None:
        is_library_source = path.endswith(".py") and not is_users(path)  # `inspect` looks at them all
        if is_library_source or not self._counts(path):
            return
        if path.endswith(".py") and _is_read_as_code():
            self._ask("link", path)
            self._ask("source", path)
        else:
            self._ask("status", path)

    def asked_git(self, query: str) -> None:
        self._ask("git", query)

    def read_body(self, body: accounting.Body) -> None:
        self._bodies.add(body)

    @contextlib.contextmanager
    def bodies_apart(self) -> Iterator[set[accounting.Body]]:
        outer, self._bodies = self._bodies, set()
        try:
            yield self._bodies
        except BaseException:
            outer |= self._bodies
            raise
        finally:
            self._bodies = outer

    def replayable(self, replay: object) -> None:
        self._replays.append(replay)

    def listed(self, folder: str) -> None:
        if self._counts(folder):
            seeks_packages = any(module_name(frame).endswith("metadata") for frame in running_frames())
            self._ask("distributions" if seeks_packages and _is_on_path(folder) else "names", folder)

    def unaccounted(self, reason: str) -> None:
        if self._is_accounted_for and is_debugging():
            print(f"smemcheck: this result cannot be cached: {reason}", file=sys.stderr)
        self._is_accounted_for, self.obstacle = False, self.obstacle or reason

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        """Find nothing. It notes where a new file would take this import's place, or let a failed one succeed."""
        if accounting.this_thread.is_own_work:
            return
        for folder in sys.path if path is None else path:
            if not isinstance(folder, str) or is_standard(folder + os.sep) or (folder + os.sep).startswith(self._own):
                continue
            if is_installed(folder + os.sep):  # it seldom changes, and one question does for all its modules
                self._ask("names", folder)
                continue
            base = os.path.abspath(os.path.join(folder, name.rpartition(".")[2]))
            if self._ask("content", base) == "folder":
                self._ask("source", os.path.join(base, "__init__.py"))
            self._ask("source", f"{base}.py")
            self._ask("content", base + EXTENSION_SUFFIXES[0])

    def _ask(self, kind: str, subject: str) -> str | None:
        """Return the answer, if the question is new."""
        if (question := (kind, subject)) in self._asked:
            return None
        self._asked.add(question)
        with accounting.own_work():
            if self._edited and kind in ("content", "source") and os.path.realpath(subject) in self._edited:
                self._is_accounted_for = False  # which is nothing for the user to mend
            self._answers[question] = questions.answer(question)
        return self._answers[question]

    def _counts(self, path: str) -> bool:
        plain = os.path.normpath(path)
        is_bytecode = "__pycache__" in plain and plain.endswith(".pyc")  # its source is noted
        if is_bytecode or is_standard(plain) or (plain + os.sep).startswith(self._own) or plain in _TIMELESS:
            return False
        if plain.startswith(("/proc/", "/sys/")):
            if self._is_projects_call():
                self.unaccounted(f"it read {plain}")
            return False
        return True

    def _note_start_up(self) -> None:
        """Python has run .pth files and sitecustomize before anybody could watch."""
        for folder in filter(os.path.isdir, sys.path):
            if is_installed(folder + os.sep) and not is_standard(folder + os.sep):
                self._ask("names", folder)
                for name in os.listdir(folder):
                    if name.endswith(".pth"):
                        self._ask("content", os.path.join(folder, name))
        for name in ("sitecustomize", "usercustomize"):
            self.find_spec(name, None)
            if name in sys.modules and not is_standard(_file_of(sys.modules[name]) or os.__file__):
                self._whole_environment = True

    def _note_modules(self) -> None:
        """Note the modules that no read showed: native ones, and those from before the watch."""
        for name in sys.modules.keys() - self._modules:
            self._modules.add(name)
            if (file := _file_of(sys.modules.get(name))) and self._counts(file):
                self._ask("source" if file.endswith(".py") and is_users(file) else "content", file)
                if "." not in name and is_users(file):
                    self._ask("origin", name)

    def _loading_native(self, module: str, file: str) -> None:
        is_harmless = is_standard(file) or module.partition(".")[0] in _NATIVE_WITHOUT_READS
        if self._is_toolchain or (is_harmless and module not in _STANDARD_WITH_READS):
            return
        self._watch_native_code()

    def _loading_library(self, name: object) -> None:
        """Note a library that ctypes loads, if it is the project's own or its caller is not known to read nothing."""
        if accounting.this_thread.is_own_work or name is None:
            return
        packages = (module_name(frame).partition(".")[0] for frame in running_frames())
        caller = next((each for each in packages if each not in ("smemcheck", *sys.stdlib_module_names)), "")
        if isinstance(name, str | os.PathLike) and os.sep in (path := os.fspath(name)) and is_users(path):
            self.read(os.path.abspath(path))
        elif caller in _NATIVE_WITHOUT_READS:
            return
        self._watch_native_code()

    def _watch_native_code(self) -> None:
        self._whole_environment = True  # nobody sees which variables it reads
        if self._native is None:
            with accounting.own_work():
                roots = [self._project, *(folder for folder in sys.path if isinstance(folder, str))]
                self._native = NativeReads(root for root in roots if not (root + os.sep).startswith(self._own))

    def _note_native_reads(self) -> None:
        if self._native is None:
            return
        with accounting.own_work():
            files = self._native.since_last_asked(view.shadow.take_native_reads())
        if files is None:
            self.unaccounted("the project's data files are too many, or changed, to tell which native code read")
        for file in files or ():
            self._ask("status", file)

    def _noting_lines(self, get_lines: Any) -> Any:
        """Where the project's own code asks for source, as with `inspect`, its very text may count."""

        def noting(filename: str, *rest: Any, **options: Any) -> Any:
            caller = next((each for each in running_frames() if not _passes_on(each)), None)
            if caller is not None and is_users(caller.f_code.co_filename) and is_users(filename):
                self._ask("content", os.path.abspath(filename))
            return get_lines(filename, *rest, **options)

        return noting

    def _noting_variable(self, look_up: Any) -> Any:
        def noting(environment: Any, name: str | bytes) -> Any:
            if self._is_toolchain or not accounting.this_thread.is_own_work:
                self._variables.add(os.fsencode(name))
            return look_up(environment, name)

        return noting

    def _noting_environment(self, scan: Any) -> Any:
        def noting(environment: Any) -> Any:
            if not accounting.this_thread.is_own_work:
                self._whole_environment = True
            return scan(environment)

        return noting

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _UNACCOUNTABLE:
            if self._is_projects_call():
                self.unaccounted(_UNACCOUNTABLE[event])
        elif event == "ctypes.dlsym":
            if not accounting.this_thread.is_own_work and self._is_projects_call(directly=True):
                self.unaccounted("it called native code through ctypes")
        elif event == "ctypes.dlopen":
            self._loading_library(arguments[0])
        elif event == "import" and arguments[1] is not None:  # only an extension module's comes with its file
            self._loading_native(arguments[0], arguments[1])

    def _is_projects_call(self, *, directly: bool = False) -> bool:
        return not self._is_toolchain and is_projects_call(directly=directly)


def _is_read_as_code() -> bool:
    """Tell whether the running read is an import's or a tool's, and not the checked code reading a file as data."""
    for frame in running_frames():
        if module_name(frame) in _READERS_OF_CODE:
            return True
        if not _passes_on(frame):
            return module_name(frame).startswith(("smemcheck.", "_pytest."))
    return False


def _passes_on(frame: FrameType) -> bool:
    module = module_name(frame)
    is_ours = module.startswith(("smemcheck.workers.protection", __name__, "smemcheck.support.callers"))
    return is_ours or (module.partition(".")[0] in sys.stdlib_module_names and not is_users(frame.f_code.co_filename))


def _file_of(module: object) -> str | None:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return os.path.abspath(file) if isinstance(file, str) else None


def _is_on_path(folder: str) -> bool:
    return os.path.normpath(folder) in [os.path.abspath(each) for each in sys.path if isinstance(each, str)]
