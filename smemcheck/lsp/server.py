"""This module holds the server's state, and its answers to the client."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer

import smemcheck
from smemcheck.engine.fix import Fault, fault_of
from smemcheck.lsp import annotations, checking, protocol
from smemcheck.lsp.annotations import Note
from smemcheck.lsp.checking import Repair, Snapshot
from smemcheck.lsp.documents import Document, file_of, is_saved
from smemcheck.lsp.lifecycle import Lifecycle
from smemcheck.lsp.protocol import FIX_ALL, SOURCE, Spelling
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.support.errors import CannotCheck, InternalError, UsageError
from smemcheck.workers.pool import Cancelled, Pool

_CANCEL_INTERVAL = 0.05  # seconds
_PAUSE_IN_TYPING = 0.5  # seconds
Result = TypeVar("Result")


@dataclass
class Check:
    """This is the check of a document's text as it was at one moment."""

    file: str
    text: str
    task: "asyncio.Task[None]" = field(init=False)
    snapshot: Snapshot | None = None
    findings: list[Diagnostic] = field(default_factory=list)
    published: list[types.Diagnostic] | None = None
    repairs: dict[Fault | None, Repair | None] = field(default_factory=dict)  # None for all of them


class Server(LanguageServer):
    def __init__(self, pool: Pool) -> None:
        whole_texts = types.TextDocumentSyncKind.Full
        super().__init__(SOURCE, smemcheck.__version__, text_document_sync_kind=whole_texts, protocol_cls=Lifecycle)
        self._pool = pool
        self._thread = ThreadPoolExecutor(1)  # a pool serves one run at a time
        self._checks: dict[str, Check] = {}
        self._running: Check | None = None
        self._pause: asyncio.TimerHandle | None = None

    def begin_check(self, uri: str) -> None:
        if (file := file_of(uri)) is not None:
            self.drop_check(uri)
            check = self._checks[uri] = Check(file, self.text_of(uri))
            check.task = asyncio.create_task(self._check(uri, check))

    def drop_check(self, uri: str) -> None:
        """Code that hangs must not hold up the save that fixes it."""
        if (check := self._checks.pop(uri, None)) is not None:
            self._interrupt(check)

    def _interrupt(self, check: Check) -> None:
        """Cancel it again and again, since a pool that is not running yet takes no notice."""
        if check is self._running:
            self._pool.cancel()
            asyncio.get_running_loop().call_later(_CANCEL_INTERVAL, self._interrupt, check)

    def check_after_save(self, saved: str) -> None:
        """Other files' kernels may call a helper of the saved one. Those that do not are answered from the cache."""
        self.begin_check(saved)
        for uri, check in list(self._checks.items()):
            is_idle = check.snapshot and not check.findings and not check.snapshot.judged.measured
            if uri != saved and not (is_idle and check.text == self.text_of(uri)):
                self.begin_check(uri)

    def note_change(self) -> None:
        if self._pause is not None:
            self._pause.cancel()
        self._pause = asyncio.get_running_loop().call_later(_PAUSE_IN_TYPING, self._catch_up)

    def _catch_up(self) -> None:
        """An editor that reloads a file from the disk, as after `git pull`, sends a change and no save."""
        for uri in list(self._checks):
            check, text = self._checks[uri], self.text_of(uri)
            if text != check.text and is_saved(check.file, text):
                self.check_after_save(uri)
        for uri, check in self._checks.items():
            if check.task.done():
                self._publish_findings(uri, check)

    def drop_all_checks(self) -> None:
        for uri in list(self._checks):
            self.drop_check(uri)

    def stop_checking(self) -> None:
        self._checks.clear()
        while self._running is not None:
            self._pool.cancel()
            time.sleep(_CANCEL_INTERVAL)
        self._thread.shutdown(cancel_futures=True)

    async def _in_thread(self, uri: str, check: Check, work: Callable[[], Result]) -> Result:
        def unless_outdated() -> Result:
            self._running = check
            try:
                if self._checks.get(uri) is not check:
                    raise Cancelled
                return work()
            finally:
                self._running = None

        return await asyncio.get_running_loop().run_in_executor(self._thread, unless_outdated)

    async def _check(self, uri: str, check: Check) -> None:
        uris = filter(None, [self.workspace.root_uri, *(each.uri for each in self.workspace.folders.values())])
        workspaces = set(filter(None, map(file_of, uris)))
        try:
            check.snapshot = await self._in_thread(
                uri, check, lambda: checking.check_file(check.file, check.text, self._pool, workspaces)
            )
        except Cancelled:
            return
        except Exception as error:
            cause = error if isinstance(error, UsageError | CannotCheck | OSError) else InternalError(error)
            check.findings = [Diagnostic(rule="unchecked", severity="unchecked", message=str(cause))]
        else:
            check.findings = check.snapshot.diagnostics if check.snapshot else []
        if self._checks.get(uri) is check:
            self._publish_findings(uri, check)
            self._ask_for_refresh()

    def _publish_findings(self, uri: str, check: Check) -> None:
        """Publish them at the lines where typing has moved them, unless the client has just that."""
        diagnostics = list(filter(None, map(self._spelling(uri, check).diagnostic, check.findings)))
        if diagnostics != check.published:
            check.published = diagnostics
            self.publish(uri, diagnostics, self._document(uri).version)

    def publish(self, uri: str, diagnostics: list[types.Diagnostic], version: int | None = None) -> None:
        params = types.PublishDiagnosticsParams(uri=uri, diagnostics=diagnostics, version=version)
        self.text_document_publish_diagnostics(params)

    def _ask_for_refresh(self) -> None:
        workspace = self.client_capabilities.workspace
        if workspace and workspace.inlay_hint and workspace.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)
        if workspace and workspace.code_lens and workspace.code_lens.refresh_support:
            self.workspace_code_lens_refresh(None)

    def _spelling(self, uri: str, check: Check) -> Spelling:
        # A file can be open under two names, and then this one counts.
        documents = self._documents() | {os.path.realpath(check.file): self._document(uri)}
        return Spelling(check.file, check.text, documents, self.workspace.position_codec)

    def _documents(self) -> dict[str, Document]:
        return {os.path.realpath(check.file): self._document(uri) for uri, check in self._checks.items()}

    def _document(self, uri: str) -> Document:
        document = self.workspace.get_text_document(uri)
        return Document(uri, document.version, document.source)

    def text_of(self, uri: str) -> str:
        return self._document(uri).text

    async def _latest(self, uri: str) -> Check | None:
        while (check := self._checks.get(uri)) is not None and not check.task.done():
            await asyncio.wait([check.task])
        return check

    async def placed(self, uri: str, *kinds: Callable[[Snapshot], list[Note]]) -> list[tuple[Note, types.Range]]:
        check = await self._latest(uri)
        if check is None or (snapshot := check.snapshot) is None:
            return []
        return self._spelling(uri, check).placed(note for kind in kinds for note in kind(snapshot))

    async def actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        """Return None for text that has changed since its check: the edits were not verified for it."""
        uri = params.text_document.uri
        check = await self._latest(uri)
        if check is None or check.snapshot is None or self.text_of(uri) != check.text:
            return []
        repairs = [(found, await self._repair(uri, check, found)) for found in self._to_fix(params, check)]
        if self._checks.get(uri) is not check or self.text_of(uri) != check.text:
            return []
        spelling, actions = self._spelling(uri, check), list[types.CodeAction]()
        for found, repair in repairs:
            if repair and spelling.still_fits(repair):
                action = spelling.action(found, repair, versioned=self._takes_versioned_edits())
                if all(each.edit != action.edit for each in actions):
                    actions.append(action)
        return actions

    def _to_fix(self, params: types.CodeActionParams, check: Check) -> list[Diagnostic | None]:
        """List the findings whose fixes the client asks for. None stands for all of them at once."""
        only, spelling = params.context.only, self._spelling(params.text_document.uri, check)
        wants_all = any(f"{FIX_ALL}.".startswith(f"{_name_of(kind)}.") for kind in only or ())
        wanted: list[Diagnostic | None] = [None] if wants_all else []
        for found in check.findings if not only or types.CodeActionKind.QuickFix in only else ():
            shown = spelling.diagnostic(found)
            if found.fix and shown and params.range.start.line <= shown.range.start.line <= params.range.end.line:
                wanted.append(found)
        return wanted

    def _takes_versioned_edits(self) -> bool:
        workspace = self.client_capabilities.workspace
        return bool(workspace and workspace.workspace_edit and workspace.workspace_edit.document_changes)

    async def _repair(self, uri: str, check: Check, found: Diagnostic | None) -> Repair | None:
        snapshot, fault = check.snapshot, fault_of(found) if found else None
        assert snapshot is not None
        unsaved = {file for file, document in self._documents().items() if not is_saved(file, document.text)}

        def is_wanted(diagnostic: Diagnostic) -> bool:
            return fault in (None, fault_of(diagnostic))

        def work() -> Repair | None:
            return checking.repair(snapshot, is_wanted, self._pool, unsafe=found is not None, unsaved=unsaved)

        if fault not in check.repairs:
            with contextlib.suppress(Cancelled):
                check.repairs[fault] = await self._in_thread(uri, check, work)
        return check.repairs.get(fault)


def _name_of(kind: types.CodeActionKind | str) -> str:
    return kind.value if isinstance(kind, types.CodeActionKind) else kind


def serve() -> int:
    """Return the exit status, which the protocol wants to be 1 unless the client asked for a shutdown."""
    with Pool() as pool:
        server = Server(pool)
        _register(server)
        try:
            server.start_io()
        finally:
            server.stop_checking()
    return 0 if isinstance(server.protocol, Lifecycle) and server.protocol.is_shut_down else 1


def _register(server: Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        server.begin_check(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        server.note_change()

    @server.feature(types.SHUTDOWN)
    def shutting_down(params: None) -> None:
        server.drop_all_checks()

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE, types.SaveOptions(include_text=False))
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        server.check_after_save(params.text_document.uri)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        server.drop_check(params.text_document.uri)
        server.publish(params.text_document.uri, [])

    @server.feature(
        types.TEXT_DOCUMENT_CODE_ACTION,
        types.CodeActionOptions(code_action_kinds=[types.CodeActionKind.QuickFix, FIX_ALL]),
    )
    async def actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        return await server.actions(params)

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def hints(params: types.InlayHintParams) -> list[types.InlayHint]:
        kinds = [annotations.tile_notes]
        documents = server.client_capabilities.text_document
        if documents is None or documents.code_lens is None:  # as in Helix
            kinds.append(annotations.kernel_notes)
        placed = await server.placed(params.text_document.uri, *kinds)
        found = [protocol.hint(note, place) for note, place in placed]
        return [each for each in found if params.range.start.line <= each.position.line <= params.range.end.line]

    @server.feature(types.TEXT_DOCUMENT_CODE_LENS)
    async def lenses(params: types.CodeLensParams) -> list[types.CodeLens]:
        placed = await server.placed(params.text_document.uri, annotations.kernel_notes)
        return [protocol.lens(note, place) for note, place in placed]
