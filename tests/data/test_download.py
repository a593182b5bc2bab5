import dataclasses
import hashlib
import http.server
import socket
import threading

import pytest

from scae_jax import InputError, data
from scae_jax.data import _download, _files
from tests.data import files


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        fault = self.server.faults.pop(0) if self.server.faults else None
        if isinstance(fault, int):
            self.send_error(fault)
            return
        body = (self.server.folder / self.path.rpartition("/")[2]).read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write({None: body, "cut": body[:100], "wrong": body[::-1]}[fault])

    def log_message(self, *_):
        pass


def point_at(monkeypatch, mirrors, folder=None):
    def served(file):
        digest = hashlib.sha256((folder / file.name).read_bytes() if folder else b"").hexdigest()
        return dataclasses.replace(file, sha256=digest)

    official = list(map(served, _files.official_files("svhn")))
    monkeypatch.setattr(_files, "official_files", lambda _: official)
    monkeypatch.setitem(_files._MIRRORS, "svhn", mirrors)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(_download, "_FIRST_PAUSE_SECONDS", 0)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.faults, server.requests = tmp_path / "served", [], []
        files.svhn(server.folder)
        mirrors = [f"http://127.0.0.1:{server.server_port}/{name}/" for name in ("one", "two")]
        point_at(monkeypatch, mirrors, server.folder)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_downloads_what_is_missing_once_with_progress(server, tmp_path, capsys):
    assert all(source.official for source in data.load("svhn", tmp_path).sources)
    assert "100%" in capsys.readouterr().err
    (tmp_path / "svhn" / "test_32x32.mat").unlink()
    data.load("svhn", tmp_path)
    assert server.requests == ["/one/train_32x32.mat", *["/one/test_32x32.mat"] * 2]


@pytest.mark.parametrize(
    ("faults", "mirrors"),
    [([503, "cut"], "one one one"), (["wrong"], "one one"), ([404], "one two")],
)
def test_retries_and_tries_the_next_mirror(server, tmp_path, faults, mirrors):
    server.faults = list(faults)
    assert len(data.load("svhn", tmp_path).train) == 10
    assert [path.split("/")[1] for path in server.requests[:-1]] == mirrors.split()


@pytest.mark.parametrize(("fault", "reason"), [("wrong", "wrong SHA-256"), ("cut", "broke off")])
def test_a_failed_download_leaves_nothing(server, tmp_path, fault, reason):
    server.faults = [fault] * 6
    with pytest.raises(InputError, match=reason):
        data.load("svhn", tmp_path)
    assert not list((tmp_path / "svhn").iterdir())


def test_without_a_network_it_says_which_files_go_where(tmp_path, monkeypatch):
    pauses = []
    monkeypatch.setattr(_download.time, "sleep", pauses.append)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_at(monkeypatch, [f"http://127.0.0.1:{deaf.getsockname()[1]}/"])
        with pytest.raises(InputError, match="cannot be reached") as caught:
            data.load("svhn", tmp_path)
    for wanted in (str(tmp_path / "svhn"), "train_32x32.mat", "test_32x32.mat"):
        assert wanted in str(caught.value)
    assert not any(pauses)
