"""This module acts on a library only if, and as soon as, the checked program imports it."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Watcher:
    def __init__(self, name: str, imported: Callable[[], object]) -> None:
        self.name, self.imported = name, imported

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self.name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is not None and spec.loader is not None:
            loader, execute = spec.loader, spec.loader.exec_module

            def execute_then_tell(module: ModuleType) -> None:
                vars(loader).pop("exec_module", None)  # another watcher may have done so
                execute(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                    self.imported()

            vars(loader)["exec_module"] = execute_then_tell
        return spec


@contextlib.contextmanager
def after_import(name: str, activate: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
    """Enter `activate()` once the module `name` is imported, and leave it when this context ends."""
    with contextlib.ExitStack() as stack:
        watcher = _Watcher(name, lambda: stack.enter_context(activate()))
        if name in sys.modules:
            watcher.imported()
        else:
            sys.meta_path.insert(0, watcher)
        try:
            yield
        finally:
            if watcher in sys.meta_path:
                sys.meta_path.remove(watcher)
