"""The language server, through pygls's client."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import sys

import pytest
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from tests.support import FACTORY, SOUND

pytestmark = pytest.mark.slow

# The emoji is two UTF-16 units and four bytes, so each way to count columns gives another answer.
DANGLING = """import warp as wp


@wp.func
def head(src: wp.array(dtype=float)):
    print("🙂"); whole = wp.tile_load(src, shape=512, storage="shared")
    return wp.tile_view(whole, offset=(0,), shape=(8,))


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    wp.tile_store(dst, head(src))
"""
EVERYWHERE = types.Range(types.Position(0, 0), types.Position(999, 0))
PATIENCE = 120


class Editor:
    def __init__(self, workspace):
        self.workspace, self.client, self.published = workspace, LanguageClient("test", "1"), {}
        self.version, self.host = 1, ""

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def receive(params):
            self.inbox(params.uri).put_nowait(list(params.diagnostics))

    def inbox(self, uri):
        return self.published.setdefault(uri, asyncio.Queue())

    def document(self, name):
        return types.TextDocumentIdentifier((self.workspace.folder / name).as_uri().replace("//", f"//{self.host}", 1))

    async def diagnostics(self, name):
        return await asyncio.wait_for(self.inbox(self.document(name).uri).get(), PATIENCE)

    def open(self, name, text, saved=None):
        self.workspace.write(name, (saved or text).encode())
        item = types.TextDocumentItem(self.document(name).uri, "python", 1, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, name, text):
        self.version += 1
        document = types.VersionedTextDocumentIdentifier(version=self.version, uri=self.document(name).uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def save(self, name, text):
        self.type(name, text)
        self.workspace.write(name, text.encode())
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self.document(name)))

    def close(self, name):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.document(name)))

    async def hints(self, name):
        params = types.InlayHintParams(self.document(name), EVERYWHERE)
        hints = await self.client.text_document_inlay_hint_async(params)
        return [(each.position.line, each.position.character, each.label) for each in hints]

    async def lenses(self, name):
        lenses = await self.client.text_document_code_lens_async(types.CodeLensParams(self.document(name)))
        return [(each.range.start.line, each.command.title) for each in lenses]

    async def actions(self, name, only=None):
        params = types.CodeActionParams(self.document(name), EVERYWHERE, types.CodeActionContext([], only=only))
        return list(await self.client.text_document_code_action_async(params))


@contextlib.asynccontextmanager
async def editing(workspace, capabilities):
    editor = Editor(workspace)
    command = [sys.executable, "-P", "-m", "smemcheck", "server", "--stdio"]
    await editor.client.start_io(*command, cwd=workspace.folder.parent, env=os.environ)
    try:
        await editor.client.initialize_async(types.InitializeParams(capabilities, root_uri=workspace.folder.as_uri()))
        editor.client.initialized(types.InitializedParams())
        yield editor
    finally:
        await editor.client.shutdown_async(None)
        editor.client.exit(None)
        await editor.client.stop()


def with_edits(text, edits):
    lines = text.splitlines(keepends=True)
    for edit in reversed(edits):
        assert edit.range.start.character == edit.range.end.character == 0
        lines[edit.range.start.line : edit.range.end.line] = [edit.new_text]
    return "".join(lines)


def test_a_session(workspace):
    workspace.write(
        "pyproject.toml",
        """
        [tool.smemcheck]
        gpus = ["sm_75"]
        compile = "never"
        factories = [{ call = "factory.py:make", arguments = { n = [256, 10000] } }]
        """,
    )
    capabilities = types.ClientCapabilities(
        text_document=types.TextDocumentClientCapabilities(code_lens=types.CodeLensClientCapabilities())
    )

    async def session():
        async with editing(workspace, capabilities) as editor:
            await find_and_fix(editor)
            await survive_bad_code(editor)
            await follow_the_configuration(editor)

    asyncio.run(session())


async def find_and_fix(editor):
    name = "é k.py"
    editor.open(name, DANGLING)
    (found,) = await editor.diagnostics(name)
    assert (found.code, found.severity, found.range.start.line) == ("dangling-view", types.DiagnosticSeverity.Error, 6)
    load_ends = len(DANGLING.splitlines()[5]) + 1
    assert await editor.hints(name) == [(5, load_ends, "2,048 B")]
    assert await editor.lenses(name) == [(10, "2,048 B dynamic: 3,072 of 65,536 B on sm_75")]

    editor.type(name, "# typed since\n" + DANGLING)
    assert await editor.hints(name) == [(6, load_ends, "2,048 B")]
    assert await editor.actions(name) == []
    editor.type(name, DANGLING)

    (action,) = await editor.actions(name)
    (everything,) = await editor.actions(name, only=["source.fixAll"])
    assert action.is_preferred and action.edit == everything.edit
    assert (editor.workspace.folder / name).read_text() == DANGLING
    editor.save(name, with_edits(DANGLING, action.edit.changes[editor.document(name).uri]))
    assert await editor.diagnostics(name) == []
    editor.close(name)


async def survive_bad_code(editor):
    editor.open("bad.py", "import os\nos.abort()\n" + SOUND)
    assert "unchecked" in [each.code for each in await editor.diagnostics("bad.py")]
    started = editor.workspace.folder.parent / "started"
    os.mkfifo(started)
    editor.save("bad.py", f"import time\nopen({str(started)!r}).close()\ntime.sleep({10 * PATIENCE})\n" + SOUND)
    await asyncio.wait_for(asyncio.to_thread(started.write_text, ""), PATIENCE)
    editor.save("bad.py", SOUND)
    assert await editor.diagnostics("bad.py") == []
    editor.close("bad.py")

    editor.open("plain.py", "raise SystemExit('a file with no kernel is not run')\n")
    assert await editor.diagnostics("plain.py") == []
    editor.open("unsaved.py", DANGLING, saved=SOUND)
    assert [each.code for each in await editor.diagnostics("unsaved.py")] == ["dangling-view"]
    editor.close("unsaved.py")
    assert await editor.diagnostics("unsaved.py") == []


async def follow_the_configuration(editor):
    editor.open("factory.py", FACTORY)
    assert [each.code for each in await editor.diagnostics("factory.py")] == ["over-limit"]
    assert [label for _, _, label in await editor.hints("factory.py")] == ["up to 40,000 B"]
    ((_, total),) = await editor.lenses("factory.py")
    assert total == "40,000 B dynamic, 80,000 B backward with n=10000: 81,024 of 65,536 B on sm_75, 15,488 B over"
    (action,) = await editor.actions("factory.py")
    assert "unsafe" in action.title and not action.is_preferred
    assert await editor.actions("factory.py", only=["source.fixAll"]) == []

    editor.workspace.write("pyproject.toml", "[tool.smemcheck]\ngpu = 1\n")
    editor.save("factory.py", FACTORY)
    (found,) = await editor.diagnostics("factory.py")
    assert "unknown key `gpu`" in found.message


def test_findings_and_fixes_are_for_the_text_that_the_editor_has_now(workspace):
    workspace.write("size.txt", "512")
    workspace.write("sizes.py", "N = int(open('size.txt').read())\n")
    workspace.write("../sizes.py", "raise SystemExit('this one is in the folder that the server starts in')\n")
    edits = types.WorkspaceEditClientCapabilities(document_changes=True)
    capabilities = types.ClientCapabilities(workspace=types.WorkspaceClientCapabilities(workspace_edit=edits))

    async def session():
        async with editing(workspace, capabilities) as editor:
            editor.host = "localhost"
            await follow_the_disk_and_the_typing(editor)
            await follow_a_helper_in_another_file(editor)

    asyncio.run(session())


async def lines_shown(editor, name):
    return [each.range.start.line for each in await editor.diagnostics(name)]


async def follow_the_disk_and_the_typing(editor):
    name = "lib/k.py"
    editor.open(name, SOUND.replace("N = 512", "from sizes import N"))
    assert await lines_shown(editor, name) == []
    editor.workspace.write(name, DANGLING)
    editor.type(name, DANGLING)  # a reload, with no save
    assert await lines_shown(editor, name) == [6]
    editor.type(name, "\n\n" + DANGLING.replace("(8,))", "(8,))  # edited"))
    assert await lines_shown(editor, name) == [8]
    editor.type(name, DANGLING.replace("    return", "    return whole\n#"))
    editor.open("other.py", "N = 1\n")
    editor.save("other.py", "N = 2\n")
    assert await lines_shown(editor, name) == []

    editor.save(name, DANGLING)
    editor.type(name, "# typed during the check\n" + DANGLING)
    assert await lines_shown(editor, name) == [7]
    editor.type(name, DANGLING)
    version = editor.version
    (action,) = await editor.actions(name)
    (change,) = action.edit.document_changes
    assert (change.text_document.uri, change.text_document.version) == (editor.document(name).uri, version)
    editor.close(name)


async def follow_a_helper_in_another_file(editor):
    helper, _, kernel = DANGLING.partition("@wp.kernel")
    editor.open("helper.py", helper)
    editor.open("user.py", f"import warp as wp\nfrom helper import head\n@wp.kernel{kernel}")

    async def place_in_helper():
        (found,) = await editor.diagnostics("user.py")
        place = found.related_information[0].location
        return place.uri, place.range.start.line

    assert await place_in_helper() == (editor.document("helper.py").uri, 6)
    assert len(await editor.actions("user.py")) == 1
    editor.type("helper.py", "# unsaved\n" + helper)
    assert await editor.actions("user.py") == []
    assert await place_in_helper() == (editor.document("helper.py").uri, 7)
    editor.close("helper.py")
    editor.workspace.write("helper.py", "# changed on disk\n" + helper)
    assert await editor.actions("user.py") == []


@pytest.mark.parametrize(
    ("methods", "status", "errors"),
    [
        ("textDocument/codeLens initialize exit", 1, [-32002]),
        ("initialize shutdown textDocument/codeLens exit", 0, [-32600]),
    ],
)
def test_the_life_cycle(workspace, methods, status, errors):
    params = {"initialize": {"capabilities": {}}, "textDocument/codeLens": {"textDocument": {"uri": "file:///k.py"}}}
    given = ""
    for number, method in enumerate(methods.split()):
        message = {"jsonrpc": "2.0", "method": method, "params": params.get(method)}
        body = json.dumps(message if method == "exit" else {**message, "id": number})
        given += f"Content-Length: {len(body)}\r\n\r\n{body}"
    command = [sys.executable, "-m", "smemcheck", "server"]
    done = subprocess.run(command, input=given.encode(), capture_output=True, cwd=workspace.folder, timeout=PATIENCE)
    assert (done.returncode, [int(each) for each in re.findall(rb'"code": (-\d+)', done.stdout)]) == (status, errors)
