"""The parts of the Hugging Face hub that -hf uses, on loopback, with faults to order."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPO = "demo/tiny"
PAGE_ENTRIES = 2


class MockHub:
    def __init__(self):
        self.files = {}
        self.commit = "a" * 40
        self.listing = {}  # path -> fields that replace the true ones
        self.statuses = []  # answers to the next requests to the hub
        self.status_headers = {}
        self.faults = []  # of the next transfers: "drop", "corrupt", "no range", "too long" or "down"
        self.transfers = []  # (path, first byte)
        self.sent = []  # the length of each
        self.tokens = {"hub": set(), "storage": set()}
        self.servers = {"hub": self.start("hub"), "storage": self.start("storage")}

    def start(self, role):
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                mock.tokens[role].add(self.headers["Authorization"])
                status, headers, body = mock.answer(role, self)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

            do_HEAD = do_POST = do_PATCH = do_PUT = do_GET

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    def answer(self, role, request):
        return getattr(self, role)(urlsplit(request.path), request.headers)

    def stop(self):
        for server in self.servers.values():
            server.shutdown()
            server.server_close()

    def url(self, role="hub"):
        return f"http://127.0.0.1:{self.servers[role].server_port}"

    def entry(self, path):
        content = self.files[path]
        git_id = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
        entry = {"type": "file", "path": path, "size": len(content), "oid": git_id}
        if not path.endswith(".json"):
            entry["lfs"] = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content)}
        return entry | self.listing.get(path, {})

    def hub(self, url, _headers):
        resolve = f"/{REPO}/resolve/{self.commit}/"
        if self.statuses:
            return self.statuses.pop(0), self.status_headers, b""
        if url.path == f"/api/models/{REPO}/revision/main":
            return 200, {}, json.dumps({"sha": self.commit}).encode()
        if url.path == f"/api/models/{REPO}/tree/{self.commit}":
            entries = [{"type": "directory", "path": "docs"}, *map(self.entry, sorted(self.files))]
            start = int(parse_qs(url.query).get("cursor", [0])[0])
            end = start + PAGE_ENTRIES
            link = {"Link": f'<{self.url()}{url.path}?recursive=true&cursor={end}>; rel="next"'}
            return 200, link if end < len(entries) else {}, json.dumps(entries[start:end]).encode()
        if url.path.startswith(resolve):
            return 307, {"Location": "/moved/" + url.path.removeprefix(resolve)}, b""
        if url.path.startswith("/moved/"):
            path = unquote(url.path.removeprefix("/moved/"))
            return 302, {"Location": f"{self.url('storage')}/{quote(path)}"}, b""
        return 401, {}, b""

    def storage(self, url, headers):
        path = unquote(url.path[1:])
        fault = self.faults.pop(0) if self.faults else None
        if fault == "down":
            return 404, {}, b""
        size = len(self.files[path])
        asked = headers["Range"].removeprefix("bytes=").split("-") if headers["Range"] and fault != "no range" else []
        first, end = (int(asked[0]), min(int(asked[1] or size) + 1, size)) if asked else (0, size)
        self.transfers.append((path, first))
        self.sent.append(end - first)
        body = self.files[path][first:end] + (b"more" if fault == "too long" else b"")
        reply = {"Content-Length": len(body)} | ({"Content-Range": f"bytes {first}-{end - 1}/{size}"} if asked else {})
        body = {"drop": body[: len(body) // 2], "corrupt": body[::-1]}.get(fault, body)
        return 206 if asked else 200, reply, body
