import pytest

from tests.ptx.harness import HEADER, analyze


@pytest.fixture
def analyze_ptx(tmp_path):
    """Check PTX text, given without its header."""

    def run(text, header=HEADER, **options):
        path = tmp_path / "kernel.ptx"
        path.write_text(header + text)
        return analyze(path, **options)

    return run
