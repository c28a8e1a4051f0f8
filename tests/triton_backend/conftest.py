import contextlib
import sys
from pathlib import Path

import pytest

from smemcheck.backends.triton.stand_in import stand_in
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import find_gpu
from smemcheck.model.outcome import Outcome
from smemcheck.model.report import Finding
from smemcheck.rule_support.rule import Evidence
from smemcheck.rules import diagnose, out_of_bounds, over_limit

sys.path.insert(0, str(Path(__file__).parent / "programs"))


class Seen(Outcome):
    """What a dry run recorded, and what the rules make of it."""

    def __init__(self, settings):
        super().__init__()
        self.settings = settings

    @property
    def over_limit(self):
        return list(map(Finding.of, over_limit.check(Evidence(self.kernels, self.settings))))

    @property
    def out_of_bounds(self):
        return list(map(Finding.of, out_of_bounds.check(Evidence(self.kernels, self.settings))))

    @property
    def errors(self):
        found = diagnose(Evidence(self.kernels, self.settings, gaps=self.gaps))
        return [Finding.of(each) for each in found if each.severity == "error"]

    @property
    def escapes(self):
        return [escape for kernel in self.kernels for escape in kernel.specialization.escapes]

    @property
    def distances(self):
        return {escape.argument: escape.distance for escape in self.escapes}

    @property
    def all_gaps(self):
        return [*self.gaps, *(gap for kernel in self.kernels for gap in kernel.gaps)]

    def noted(self, words):
        return [note.span.text.strip() for note in self.notes if words in note.message]


@pytest.fixture(autouse=True, scope="session")
def own_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SMEMCHECK_CACHE_DIR", "TRITON_CACHE_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TRITON_DEFAULT_FP_FUSION", "1")  # Triton 3.9 warns unless it is set
        yield


@pytest.fixture
def dry():
    """`with dry("sm_86") as seen:` runs its block as that GPU, and fails on any gap that is not expected."""

    @contextlib.contextmanager
    def run(gpu="sm_90", gaps=0, **options):
        seen = Seen(Settings(gpus=(find_gpu(gpu),), **options))
        with stand_in(find_gpu(gpu), seen.settings, seen):
            yield seen
        assert len(seen.all_gaps) == gaps, seen.all_gaps

    return run
