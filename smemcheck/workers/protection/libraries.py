"""This module hands the path of the copy to the libraries that open files in native code."""

import contextlib
import copy
import functools
import os
import sys
import urllib.parse
from typing import Any, NamedTuple

from smemcheck.support import accounting
from smemcheck.workers.protection import restrictions, view
from smemcheck.workers.protection.routing import replace, route
from smemcheck.workers.protection.view import Function


class _Writer(NamedTuple):
    """This is a function that writes a whole file."""

    module: str
    name: str
    position: int  # of the path among its arguments, counting `self`
    keyword: str
    makes_folders: bool = False


_WRITERS = (
    _Writer("torch", "save", 1, "f"),
    _Writer("torch", "serialization.save", 1, "f"),
    _Writer("torch", "jit.save", 1, "f"),
    _Writer("torch", "jit.RecursiveScriptModule.save", 1, "f"),
    _Writer("torch", "_C.PyTorchFileWriter.__init__", 1, ""),  # behind `torch.export` and `torch.package`
    _Writer("torch", "profiler.profile.export_chrome_trace", 1, "path"),
    _Writer("warp", "capture_debug_dot_print", 1, "path"),
    _Writer("readline", "write_history_file", 0, "filename"),
    _Writer("mujoco", "mj_saveLastXML", 0, "filename"),
    *(_Writer("mujoco", name, 1, "filename") for name in ("mj_saveModel", "MjSpec.to_file", "MjSpec.encode")),
    *(
        _Writer("mujoco", f"mj_print{style}{what}", position, "filename")
        for style in ("", "Formatted")
        for what, position in (("Model", 1), ("Scene", 1), ("Data", 2))
    ),
    _Writer("pxr.Usd", "Stage.CreateNew", 0, "identifier", makes_folders=True),
    _Writer("pxr.Usd", "Stage.Export", 1, "filename", makes_folders=True),
    _Writer("pxr.UsdUtils", "CreateNewUsdzPackage", 1, "usdzFilePath"),
    _Writer("pxr.UsdUtils", "CreateNewARKitUsdzPackage", 1, "usdzFilePath"),
    _Writer("pxr.Sdf", "Layer.CreateNew", 0, "identifier", makes_folders=True),
    _Writer("pxr.Sdf", "Layer.Export", 1, "filename", makes_folders=True),
)
_DATABASE_SUFFIXES = ("", "-wal", "-journal", ".db", ".dir", ".pag")  # of SQLite's files, and of dbm's


def install() -> None:
    for writer in _WRITERS:
        route(writer.module, writer.name, functools.partial(_write, writer))
    connection = functools.cache(_diverting_connection)
    for owner in ("", "dbapi2."):
        route("sqlite3", f"{owner}connect", lambda *given, **options: _guard_attachments(_connect(*given, **options)))
        replace("sqlite3", f"{owner}Connection", connection)
    for module in ("dbm.gnu", "dbm.ndbm"):
        route(module, "open", _open_dbm)
    route("h5py", "File.__init__", _open_hdf5)
    route("h5py.h5f", "create", _open_hdf5_directly)
    route("h5py.h5f", "open", _open_hdf5_directly)
    route("torch", "from_file", _map_file)
    route("ctypes", "CDLL.__init__", _load_library)
    route("importlib.machinery", "ExtensionFileLoader.create_module", _load_extension)
    route("socket", "socket.bind", functools.partial(_use_socket, view.new))
    route("socket", "socket.connect", functools.partial(_use_socket, view.for_reading))


def _write(writer: _Writer, real: Function, /, *arguments: Any, **options: Any) -> Any:
    def diverted(path: Any) -> Any:
        if writer.makes_folders and isinstance(path, str):
            os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
        with accounting.own_work():
            return view.created_or_changed(path, keep=False)

    given = list(arguments)
    if len(given) > writer.position:
        given[writer.position] = diverted(given[writer.position])
    elif writer.keyword in options:
        options[writer.keyword] = diverted(options[writer.keyword])
    return real(*given, **options)


def _open_hdf5(real: Function, file: object, name: Any, mode: str = "r", *rest: Any, **options: Any) -> None:
    with accounting.own_work():
        name = view.for_reading(name) if mode == "r" else view.created_or_changed(name, keep=mode != "w")
    real(file, name, mode, *rest, **options)


def _open_hdf5_directly(real: Function, name: bytes, *rest: Any, **options: Any) -> Any:
    """h5py's low-level interface opens for writing unless its flags are 0."""
    if (rest[0] if rest else options.get("flags")) != 0:
        # A Python file object is opened under a name that is no path.
        with accounting.own_work(), contextlib.suppress(FileNotFoundError):
            name = os.fsencode(view.created_or_changed(name, keep=True))
    return real(name, *rest, **options)


def _map_file(real: Function, filename: Any, shared: Any = None, *rest: Any, **options: Any) -> Any:
    with accounting.own_work():
        filename = view.created_or_changed(filename, keep=True) if shared else view.for_reading(filename)
    return real(filename, shared, *rest, **options)


def _load_library(real: Function, library: object, name: Any, *rest: Any, **options: Any) -> None:
    """A name with no folder is sought on the system's path."""
    if name and os.path.dirname(name) and not accounting.this_thread.is_own_work:
        with accounting.own_work():
            name = view.for_reading(name) if view.is_diverted(name) else name
    real(library, name, *rest, **options)


def _load_extension(real: Function, loader: object, spec: Any) -> Any:
    with accounting.own_work():
        if view.is_diverted(spec.origin):
            spec = copy.copy(spec)
            spec.origin = view.for_reading(spec.origin)
    return real(loader, spec)


def _use_socket(locate: Function, real: Function, socket: Any, address: Any) -> None:
    if isinstance(address, str | bytes) and not accounting.this_thread.is_own_work:
        with accounting.own_work():
            if os.fsdecode(located := locate(address)) != os.fsdecode(address):
                address = _short(os.fsdecode(located))
    real(socket, address)


def _short(path: str) -> str:
    """A socket's path is limited to about 100 bytes. The descriptor stays open, since the name may be passed on."""
    if sys.platform != "linux" or not view.shadow.holds(path):
        return path
    folder, name = os.path.split(path)
    return f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_PATH)}/{name}"


def _open_dbm(real: Function, name: Any, /, *rest: Any) -> Any:
    return real(_database(os.fsdecode(name)), *rest)


def _diverting_connection(real: Any) -> type:
    """Return a class in place of `sqlite3.Connection`, of which the real class's objects count as instances."""

    class AnyConnection(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real) if cls is Connection else super().__instancecheck__(value)

    class Connection(real, metaclass=AnyConnection):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            _connect(super().__init__, *arguments, **options)
            _guard_attachments(self)

    return Connection


def _connect(real: Function, database: Any, *rest: Any, **options: Any) -> Any:
    name = os.fsdecode(database)
    if options.get("uri") and name.startswith("file:"):
        address = urllib.parse.urlsplit(name)
        if "mode=memory" not in address.query:
            from urllib.request import pathname2url, url2pathname

            name = f"file:{pathname2url(_database(url2pathname(address.path)))}?{address.query}"
    else:
        name = _database(name)
    return real(name, *rest, **options)


def _guard_attachments(connection: Any) -> Any:
    """`ATTACH` and `VACUUM INTO` name a file in SQL, where it cannot be replaced by its copy."""
    sqlite = sys.modules["sqlite3"]

    def authorize(action: int, file: str | None, *rest: object) -> Any:
        if action != sqlite.SQLITE_ATTACH or file in ("", ":memory:"):
            return sqlite.SQLITE_OK
        with accounting.own_work():  # a bound parameter is None
            return sqlite.SQLITE_DENY if file is None or view.is_protected(file) else sqlite.SQLITE_OK

    if restrictions.is_active:
        connection.set_authorizer(authorize)
    return connection


def _database(path: str) -> str:
    if path in ("", ":memory:"):
        return path
    with accounting.own_work():
        for file in (path + suffix for suffix in _DATABASE_SUFFIXES):
            accounting.ledger.read(os.path.abspath(file))
            view.created_or_changed(file, keep=True)
        return str(view.created_or_changed(path, keep=True))
