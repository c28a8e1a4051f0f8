import os

import pytest

from tests.support import SOUND
from tests.workers.systems import keep_only

PROGRAMS = {
    "torch": """
torch.from_file('saved.usda', shared=True, size=3, dtype=torch.uint8).fill_(65)
assert open('saved.usda').read() == 'AAA'
with torch.package.PackageExporter('package.pt') as exporter: exporter.save_text('a', 'b', 'c')
assert open('package.pt', 'rb').read(2) == b'PK'
torch.save('new', 'saved.usda')
assert torch.load('saved.usda') == 'new'
""",
    "pxr": """
import warp.render
from pxr import Usd, UsdUtils
renderer = warp.render.UsdRenderer('saved.usda')
renderer.begin_frame(0); renderer.end_frame(); renderer.save()
renderer.stage.Export(filename='exported.usda')
stage = Usd.Stage.CreateNew('frames/first.usda')
stage.GetRootLayer().Export('layer.usda')
UsdUtils.CreateNewUsdzPackage('layer.usda', 'package.usdz')
for name in ('saved', 'exported', 'frames/first', 'layer'):
    assert open(name + '.usda').read().startswith('#usda')
""",
    "h5py": """
with h5py.File('saved.usda', 'w') as file: file.attrs['n'] = 'ne'
with h5py.File('saved.usda', 'a') as file: file.attrs['n'] += 'w'
with h5py.File('saved.usda') as file: assert file.attrs['n'] == 'new'
h5py.h5f.create(b'low.h5').close()
h5py.h5f.open(b'low.h5').close()
h5py.File(__import__('io').BytesIO(), 'w').close()
""",
}


@pytest.mark.parametrize("means", ["seccomp", "nothing"])
@pytest.mark.parametrize("library", PROGRAMS)
def test_a_library_that_writes_in_native_code_is_handed_the_copy(workspace, tmp_path, monkeypatch, library, means):
    pytest.importorskip(library)
    keep_only(means, tmp_path, monkeypatch)
    saved = workspace.write("saved.usda", "old")
    launch = "wp.launch_tiled(stage, dim=1, inputs=[wp.zeros(N), wp.zeros(N)], block_dim=32)"
    workspace.write("main.py", f"import {library}\n{PROGRAMS[library]}\n{SOUND}\n{launch}")
    assert (workspace.report("run", "main.py")["findings"], saved.read_text()) == ([], "old")
    assert sorted(os.listdir(workspace.folder)) == [".git", "main.py", "saved.usda"]
