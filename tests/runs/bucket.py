"""Enough of Cloud Storage's JSON API, on loopback, for gcsfs to keep a run in one bucket."""

import http.server
import json
import os
import re
import sys
import threading
import urllib.parse

from etils.epath import gpath


class Bucket(http.server.ThreadingHTTPServer):
    """`gs://bucket`. It refuses to write or delete a name for which `refuses` holds."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.refuses = {}, lambda name: False
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()
        os.environ |= {
            "STORAGE_EMULATOR_HOST": self.address,
            "FSSPEC_GCS_TOKEN": "anon",  # So that nothing looks for credentials,
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # or speaks gRPC.
        }
        gpath._is_tf_installed = lambda: True  # As on Colab. Nothing may go through it.

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # gcsfs asks twice, and drops one.
            super().handle_error(request, address)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name, query = self._target()
        if name is None or (name and name not in self.server.files):
            self._fail(404)
        elif not name:
            self._answer(self._listing(query.get("prefix", ""), query.get("delimiter")))
        elif query.get("alt") == "media":
            first, last = re.findall(r"=(\d+)-(\d*)", self.headers.get("Range", "=0-"))[0]
            self._answer(self.server.files[name][int(first) : int(last) + 1 if last else None])
        else:
            self._answer(self._about(name))

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        bucket, query = self._target()
        kind = query.get("uploadType")
        if bucket is None:
            return self._fail(404)
        if kind == "resumable":  # Where to send it. Files here are small enough for one request.
            name = urllib.parse.quote(json.loads(body)["name"], safe="")
            return self._answer({}, Location=f"{self.server.address}/b/bucket/o?name={name}")
        if kind == "multipart":
            _, about, rest = body.split(b"\n\n", 2)
            query, body = json.loads(about.partition(b"\n")[0]), rest.rpartition(b"\n--")[0]
        if self.server.refuses(query["name"]):
            return self._fail(403)
        self.server.files[query["name"]] = body
        return self._answer(self._about(query["name"]))

    def do_DELETE(self):
        name, _ = self._target()
        if self.server.refuses(name):
            self._fail(403)
        elif self.server.files.pop(name, None) is None:
            self._fail(404)
        else:
            self._answer(b"")

    def _target(self):
        """The file's name: empty for the bucket itself, and None for another bucket."""
        url = urllib.parse.urlsplit(self.path)
        match = re.search(r"/b/bucket(?:/o)?/?(.*)", url.path)
        return match and urllib.parse.unquote(match[1]), dict(urllib.parse.parse_qsl(url.query))

    def _listing(self, prefix, delimiter):
        rests = [name[len(prefix) :] for name in list(self.server.files) if name.startswith(prefix)]
        deeper = {rest for rest in rests if delimiter and "/" in rest}
        return {
            "kind": "storage#objects",
            "items": [self._about(prefix + rest) for rest in sorted(set(rests) - deeper)],
            "prefixes": sorted({prefix + rest.partition("/")[0] + "/" for rest in deeper}),
        }

    def _about(self, name):
        size = len(self.server.files[name])
        return {"kind": "storage#object", "bucket": "bucket", "name": name, "size": str(size)}

    def _fail(self, code):
        self._answer({"error": {"code": code, "message": self.responses[code][0]}}, code)

    def _answer(self, body, code=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(code)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
