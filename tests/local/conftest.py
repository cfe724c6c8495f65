import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

COMMIT = "c" * 40


class Hub(ThreadingHTTPServer):
    """A loopback Hugging Face with one repository, `acme/tiny`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {}
        self.downloads = []  # (name, first byte)
        self.fault = None  # "cut", "stall" or "damage", for downloads; "gated"; "no ranges"
        self.finished = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def head(self, status, size=0, **headers):
        self.send_response(status)
        for name, value in {"content_length": size, "x_repo_commit": COMMIT, **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def do_HEAD(self):
        if not self.path.startswith("/acme/tiny/"):
            self.head(403)
            return
        content = self.server.files[self.path.split("/", 5)[5]]
        if self.server.fault == "gated":
            self.head(401, x_error_code="GatedRepo")
        else:
            self.head(200, len(content), etag=f'"{hashlib.sha256(content).hexdigest()}"')

    def do_GET(self):
        hub = self.server
        if self.path.startswith("/api/models/acme/tiny"):
            siblings = [{"rfilename": name} for name in hub.files]
            body = json.dumps({"id": "acme/tiny", "sha": COMMIT, "siblings": siblings}).encode()
            self.head(200, len(body))
            self.wfile.write(body)
        elif self.path.startswith("/acme/tiny/resolve/"):
            self.download(hub, self.path.split("/", 5)[5])
        else:
            self.head(404, x_error_code="RepoNotFound")

    def download(self, hub, name):
        start = 0 if hub.fault == "no ranges" else int(self.headers.get("range", "bytes=0-")[6:-1])
        hub.downloads.append((name, start))
        body = hub.files[name][start:]
        self.head(206 if start else 200, len(body))
        if hub.fault in ("cut", "stall"):
            body = body[: len(body) // 2]
        self.wfile.write(body[::-1] if hub.fault == "damage" else body)
        if hub.fault == "stall":
            hub.finished.wait()


@pytest.fixture
def models(tmp_path, monkeypatch):
    """An empty folder in place of the user's models."""
    monkeypatch.setenv("RIG_NB_MODELS", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture
def hub(models, tmp_path, monkeypatch):
    with Hub() as server:
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()
