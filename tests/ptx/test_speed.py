import time

from tests.ptx.harness import FIXTURES, analyze


def test_time_grows_no_faster_than_the_file(tmp_path):
    """benchmarks/ptx_reader.py gives the absolute figure, which depends on the machine."""
    text = (FIXTURES / "bad_tma_local_copy.ptx").read_text()
    start, end = text.index(".visible .entry"), text.index("\t.file")

    def seconds(count):
        kernels = (text[start:end].replace("load_kernel", f"k{number:010}") for number in range(count))
        path = tmp_path / f"{count}.ptx"
        path.write_text(text[:start] + "".join(kernels) + text[end:])
        began = time.process_time()
        assert len(analyze(path).findings) == count
        return time.process_time() - began

    assert seconds(480) < 24 * seconds(60)
