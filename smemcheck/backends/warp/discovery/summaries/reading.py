"""This module gets the files' summaries from the cache, or makes them, in several processes if there are many."""

import gc
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from smemcheck.backends.warp.discovery.summaries.summary import Summary
from smemcheck.support import overlay
from smemcheck.support.errors import CannotCheck
from smemcheck.support.fingerprints import own_version
from smemcheck.support.store import read_derived, write_derived

NOTEBOOK = ".ipynb"
LARGEST_FILE = 4 << 20
_LARGEST_NOTEBOOK = 256 << 20  # most of one is pictures
_BYTES_WORTH_A_PROCESS = 500_000
_BYTES_IN_A_BATCH = 20_000_000
_WORDS_OF_KERNELS = (b"warp", b"wp", b"kernel", b"launch", b"tile")
_SIGNS_OF_WARP = re.compile(rb"import[ \t]+warp\b|from[ \t]+warp\b|\bwp\.\w|[\"']warp[\"']|@[\w.]*kernel\b")
_BOOT = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Source(NamedTuple):
    file: str
    content: bytes


class Reader:
    def __init__(self, cache: bool) -> None:
        self._cache = cache
        self._summaries: dict[str, Summary] = {}

    def summary(self, file: str) -> Summary:
        if file not in self._summaries and (source := self._load(file)) and not self._recall(source):
            self._keep(source, _summarize(source))
        return self._summaries[file]

    def read_relevant(self, files: Iterable[str], width: int) -> list[str]:
        """Summarise those that could define, make or launch a kernel, and return them."""
        relevant, missing = [], []
        for file in files:
            source = self._load(file)
            if source and not any(word in source.content.replace(b"\0", b"") for word in _WORDS_OF_KERNELS):
                continue
            relevant.append(file)
            if source and not self._recall(source):
                missing.append(source)
        processes = min(width, sum(len(each.content) for each in missing) // _BYTES_WORTH_A_PROCESS, len(missing))
        if processes > 1:
            self._summarize_apart(missing, processes)
        for source in missing:
            if source.file not in self._summaries:
                self._keep(source, _summarize(source))
        return relevant

    def _load(self, file: str) -> Source | None:
        """Return its source. If that cannot be had, return None and make the reason its summary."""
        limit = _LARGEST_NOTEBOOK if file.endswith(NOTEBOOK) else LARGEST_FILE
        try:
            with overlay.open_binary(file) as stream:
                content = stream.read(limit + 1)
        except OSError as error:
            self._summaries[file] = Summary(problem=f"it cannot be read: {error.strerror}")
            return None
        if len(content) > limit:
            self._summaries[file] = Summary(problem=f"it is larger than the limit of {limit >> 20} MiB")
            return None
        return Source(file, content)

    def _recall(self, source: Source) -> bool:
        stored = read_derived(own_version(), source.file, source.content) if self._cache else None
        if stored is None:
            return False
        self._summaries[source.file] = msgspec.msgpack.decode(stored, type=Summary)
        return True

    def _keep(self, source: Source, summary: Summary) -> None:
        self._summaries[source.file] = summary
        if self._cache:
            write_derived(own_version(), source.file, source.content, msgspec.msgpack.encode(summary))

    def _summarize_apart(self, sources: Sequence[Source], width: int) -> None:
        """A batch that fails is left for this process to do."""
        from concurrent.futures import ThreadPoolExecutor

        from smemcheck.support.processes import Processes

        rounds = 1 + sum(len(each.content) for each in sources) // (width * _BYTES_IN_A_BATCH)
        by_size = sorted(sources, key=lambda each: -len(each.content))
        batches = [by_size[start :: width * rounds] for start in range(width * rounds)]
        command = [sys.executable, "-P", "-c", _BOOT, *map(os.path.abspath, sys.path)]

        def summarize_batch(batch: list[Source]) -> None:
            done = processes.run(command, given=msgspec.msgpack.encode(batch))
            summaries = msgspec.msgpack.decode(done.stdout, type=list[Summary])
            for source, summary in zip(batch, summaries, strict=True):
                self._keep(source, summary)

        with Processes("the source index", timeout=None) as processes, ThreadPoolExecutor(width) as threads:
            try:
                for future in [threads.submit(summarize_batch, batch) for batch in batches]:
                    error = future.exception()
                    if error is not None and not isinstance(error, CannotCheck | ValueError | msgspec.DecodeError):
                        raise error
            finally:
                processes.stop()


def mentions_warp(file: str) -> bool:
    """Search a file that Python's parser cannot be asked about. One that cannot be opened may mention Warp."""
    try:
        with overlay.open_binary(file) as stream:
            while block := stream.read(LARGEST_FILE) + stream.readline(1000):
                if _SIGNS_OF_WARP.search(block.replace(b"\0", b"")):
                    return True
    except OSError:
        return True
    return False


def _summarize(source: Source) -> Summary:
    from smemcheck.backends.warp.discovery.summaries import notebooks, scan

    summarize = notebooks.summarize_notebook if source.file.endswith(NOTEBOOK) else scan.summarize
    return summarize(source.content, source.file)


def serve() -> None:
    gc.disable()
    batch = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=list[Source])
    sys.stdout.buffer.write(msgspec.msgpack.encode([_summarize(each) for each in batch]))
