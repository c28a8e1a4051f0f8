"""This module spells smemcheck's findings, edits and notes as the protocol does."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from smemcheck.lsp.annotations import Note
from smemcheck.lsp.checking import Repair
from smemcheck.lsp.documents import Document, Moves, lines_of, saved_text
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.report import LAUNCHED_HERE, Place
from smemcheck.model.source import Label, Span

SOURCE = "smemcheck"
FIX_ALL = f"{types.CodeActionKind.SourceFixAll.value}.{SOURCE}"
_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "unchecked": types.DiagnosticSeverity.Information,
}


class Spelling:
    """It spells the results of one check for the documents as they are now, which are given by their real paths.

    Columns are counted in the units that the client has agreed to, UTF-16 by default.
    """

    def __init__(self, file: str, checked: str, documents: Mapping[str, Document], codec: PositionCodec) -> None:
        self._file, self._checked, self._documents, self._codec = file, checked, documents, codec
        self._moves: dict[str, Moves] = {}

    def _document(self, file: str) -> Document:
        return self._documents.get(os.path.realpath(file)) or Document(Path(file).absolute().as_uri(), None, "")

    def _moves_in(self, file: str) -> Moves:
        """The check read other files from the disk."""
        if file not in self._moves:
            checked = self._checked if file == self._file else saved_text(file)
            self._moves[file] = Moves(checked, self._document(file).text)
        return self._moves[file]

    def _followed(self, span: Span) -> Span | None:
        return self._moves_in(span.file).nearest(span) if os.path.realpath(span.file) in self._documents else span

    def _position(self, line: int, text: str, column: int) -> types.Position:
        return types.Position(line=max(line - 1, 0), character=self._codec.client_num_units(text[: column - 1]))

    def _range_of(self, span: Span) -> types.Range:
        place = Place.of(Label(span, ""))
        start, end = (self._position(span.line, span.text, each) for each in (place.column, place.end_column))
        return types.Range(start=start, end=end)

    def diagnostic(self, found: Diagnostic) -> types.Diagnostic | None:
        """It is shown on the faulty line or, if that is in another file, on the kernel's. None once that is deleted."""
        labels = list(found.labels)
        if found.home is not None and found.kernel_name:
            labels.append(Label(found.home, f"in `{found.kernel_name}`"))
        if found.launch is not None:
            labels.append(Label(found.launch, LAUNCHED_HERE))
        spans = [*(label.span for label in found.labels[:1]), found.home]
        shown = self._followed(next((span for span in spans if span and span.file == self._file), Span(self._file, 0)))
        if shown is None:
            return None
        related = [
            types.DiagnosticRelatedInformation(
                location=types.Location(uri=self._document(span.file).uri, range=self._range_of(span)),
                message=label.message,
            )
            for label in dict.fromkeys(labels)
            if (span := self._followed(label.span))
        ]
        return types.Diagnostic(
            range=self._range_of(shown),
            message=f"{found.message}\nhelp: {found.help}" if found.help else found.message,
            severity=_SEVERITIES[found.severity],
            code=found.rule,
            source=SOURCE,
            related_information=related,
        )

    def action(self, found: Diagnostic | None, repair: Repair, *, versioned: bool) -> types.CodeAction:
        """Spell the fix of one finding, or with None that of all."""
        edit = self._workspace_edit(repair, versioned=versioned)
        if found is None:
            return types.CodeAction(title="smemcheck: apply every safe fix", kind=FIX_ALL, edit=edit)
        return types.CodeAction(
            title=f"smemcheck: fix {found.rule}" + ("" if repair.safe else " (unsafe: results may change)"),
            kind=types.CodeActionKind.QuickFix,
            diagnostics=list(filter(None, [self.diagnostic(found)])),
            is_preferred=repair.safe,
            edit=edit,
        )

    def _workspace_edit(self, repair: Repair, *, versioned: bool) -> types.WorkspaceEdit:
        """With versions, the client refuses the edit for a document that has changed in the meantime."""
        changes: dict[Document, list[types.TextEdit]] = {}
        for edit in repair.edits:
            lines = [*repair.lines[edit.file], ""]
            start = self._position(edit.line, lines[edit.line - 1], edit.column)
            end = self._position(edit.end_line, lines[edit.end_line - 1], edit.end_column)
            text_edit = types.TextEdit(range=types.Range(start=start, end=end), new_text=edit.text)
            changes.setdefault(self._document(edit.file), []).append(text_edit)
        if not versioned:
            return types.WorkspaceEdit(changes={document.uri: edits for document, edits in changes.items()})
        return types.WorkspaceEdit(
            document_changes=[
                types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(each.uri, each.version), edits)
                for each, edits in changes.items()
            ]
        )

    def still_fits(self, repair: Repair) -> bool:
        """Tell whether each file that it edits has the text that it was verified for, in the editor or else on disk."""
        for file, lines in repair.lines.items():
            document = self._documents.get(os.path.realpath(file))
            if lines_of(document.text if document else saved_text(file)) != lines_of("".join(lines)):
                return False
        return True

    def placed(self, notes: Iterable[Note]) -> list[tuple[Note, types.Range]]:
        """Leave out the notes on lines that were edited, since their figures may be wrong now."""
        moves = self._moves_in(self._file)
        return [(note, self._range_of(span)) for note in notes if (span := moves.unchanged(note.span))]


def hint(note: Note, place: types.Range) -> types.InlayHint:
    return types.InlayHint(position=place.end, label=note.label, tooltip=note.detail or None, padding_left=True)


def lens(note: Note, place: types.Range) -> types.CodeLens:
    # A lens with no command counts as unresolved, and one with an empty command is plain text.
    return types.CodeLens(range=place, command=types.Command(title=note.label, command=""))
