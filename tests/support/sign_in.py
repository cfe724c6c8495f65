"""The authorization servers of OpenRouter, ChatGPT and GitHub, as one server on loopback."""

import json
import threading
import time
from base64 import urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl

from yarl import URL

OPENROUTER_KEY = "sk-or-v1-0123456789abcdef"


def encoded(data):
    return urlsafe_b64encode(data).decode().rstrip("=")


class Authority:
    """`seen` has the path, fields and headers of each request. A refresh token works once."""

    def __init__(self):
        self.seen, self.asked, self.refresh_tokens, self._numbers = [], {}, set(), count(1)
        self.claims, self.scope = {}, None
        self.polls = [{"error": "authorization_pending"}, {"error": "slow_down", "interval": 0}]
        self.github_tokens, self.trades = {"access_token": "gho_0123456789"}, True
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def approve(self, link):
        """The address that the browser is sent to once the user has agreed."""
        asked = self.asked = dict(URL(link).query)
        if "callback_url" in asked:
            return str(URL(asked["callback_url"]).with_query(code="code-1"))
        issued = {"client_id": "oaiapp_1"} if asked["client_id"] == "dynamic_agent_client" else {}
        return str(URL(asked["redirect_uri"]).with_query(code="code-1", state=asked["state"], **issued))

    def sent_to(self, ending):
        return [fields for path, fields, _ in self.seen if path.endswith(ending)]

    def answer(self, path, fields):
        if "code" in fields:
            challenge = encoded(sha256(fields["code_verifier"].encode()).digest())
            if (fields["code"], challenge) != ("code-1", self.asked["code_challenge"]):
                return 400, {"error": "invalid_grant"}
        if "refresh_token" in fields:
            if fields["refresh_token"] not in self.refresh_tokens:
                return 400, {"error": "refresh_token_reused"}
            self.refresh_tokens.remove(fields["refresh_token"])
        number = next(self._numbers)
        match path:
            case "/api/v1/auth/keys":
                return 200, {"key": OPENROUTER_KEY}
            case "/api/accounts/oauth/token" if fields["client_id"] == "oaiapp_1":
                claims = {"iss": self.url, "aud": ["oaiapp_1"], "nonce": self.asked["nonce"], **self.claims}
                self.refresh_tokens.add(f"refresh-token-{number}")
                return 200, {
                    "access_token": f"access-token-{number}",
                    "refresh_token": f"refresh-token-{number}",
                    "id_token": f"e30.{encoded(json.dumps(claims).encode())}.c2ln",
                    "expires_in": 3600,
                    "scope": self.scope or self.asked["scope"],
                }
            case "/api/accounts/oauth/revoke":
                self.refresh_tokens.discard(fields["token"])
                return 200, {}
            case "/login/device/code" if fields["client_id"] == "our-app":
                device = {"device_code": "d", "user_code": "WDJB-MJHT", "interval": 0, "expires_in": 900}
                return 200, {"verification_uri": f"{self.url}/login/device", **device}
            case "/login/oauth/access_token":
                return 200, self.polls.pop(0) if self.polls else self.github_tokens
            case "/copilot_internal/v2/token" if self.trades:
                token = {"token": f"tid=copilot-{number}", "expires_at": int(time.time()) + 1800}
                return 200, {"endpoints": {"api": "https://business.copilot.test"}, **token}
        return 404, {"error": "Not Found"}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        fields = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
        self.server.owner.seen.append((self.path, fields, dict(self.headers)))
        status, value = self.server.owner.answer(self.path, fields)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    do_GET = do_POST
