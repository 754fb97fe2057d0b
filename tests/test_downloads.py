import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from privlab.data.downloads import benchmark_file
from privlab.errors import InputError

SHA256 = hashlib.sha256(b"rows").hexdigest()


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.delenv("PRIVLAB_DATA", raising=False)
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "t.csv").write_bytes(b"rows")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield f"http://127.0.0.1:{server.server_port}/t.csv"
    server.shutdown()
    server.server_close()


def test_a_file_is_downloaded_once(url, tmp_path):
    benchmark_file("b", "t.csv", url, SHA256)
    (tmp_path / "t.csv").unlink()
    assert benchmark_file("b", "t.csv", url, SHA256).read_bytes() == b"rows"


def test_a_failed_download_says_what_to_do(url):
    with pytest.raises(InputError, match="checksum"):
        benchmark_file("b", "t.csv", url, "0" * 64)
    with pytest.raises(InputError, match="set PRIVLAB_DATA"):
        benchmark_file("b", "t.csv", url + "x", SHA256)


def test_a_local_copy_is_used_and_checked(url, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_DATA", str(tmp_path.parent))
    assert benchmark_file(tmp_path.name, "t.csv", url, SHA256) == tmp_path / "t.csv"
    with pytest.raises(InputError, match="not the published file"):
        benchmark_file(tmp_path.name, "t.csv", url, "0" * 64)
