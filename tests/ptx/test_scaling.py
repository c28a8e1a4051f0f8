import cProfile

from tests.ptx.harness import FIXTURES, analyze


def test_work_grows_no_faster_than_the_file(tmp_path):
    """It counts function calls, which no load on the machine changes. benchmarks/ptx_reader.py gives the time."""
    text = (FIXTURES / "bad_tma_local_copy.ptx").read_text()
    start, end = text.index(".visible .entry"), text.index("\t.file")

    def calls(count):
        kernels = (text[start:end].replace("load_kernel", f"k{number:010}") for number in range(count))
        path = tmp_path / f"{count}.ptx"
        path.write_text(text[:start] + "".join(kernels) + text[end:])
        with cProfile.Profile() as profile:
            assert len(analyze(path).findings) == count
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)  # for the imports
    assert calls(80) <= 8.1 * calls(10)
