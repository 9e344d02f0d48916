"""A small OpenID Connect provider and a collector of traces, on loopback."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa


class Provider:
    """Whoever comes to sign in is `user`, with those groups. `traces` has the bodies that were posted to it."""

    def __init__(self):
        self.key, self.user, self.traces, self._codes = rsa.generate_private_key(65537, 2048), ("reader", []), [], {}
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, reply = provider.answer(urlsplit(self.path), body)
                self.send_response(status)
                self.send_header("Location", reply if status == 302 else "")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_POST = do_GET

            def log_message(self, *arguments):
                """Quiet."""

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def token(self, name, groups, key=None, algorithm="RS256", **changes):
        claims = {
            "iss": self.url,
            "aud": "histoloop",
            "exp": time.time() + 600,
            "preferred_username": name,
            "groups": groups,
        }
        return jwt.encode(claims | changes, None if algorithm == "none" else key or self.key, algorithm, {"kid": "one"})

    def answer(self, url, body):
        if url.path == "/v1/traces":
            self.traces.append(body)
            return 200, {}
        if url.path == "/keys":
            return 200, {"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), True) | {"kid": "one"}]}
        given = dict(parse_qsl(url.query or body.decode()))
        if url.path == "/authorize":
            self._codes[code := secrets.token_hex()] = given["code_challenge"], given["redirect_uri"]
            return 302, f"{given['redirect_uri']}?{urlencode({'code': code, 'state': given['state']})}"
        if url.path == "/token":
            challenge = (
                base64.urlsafe_b64encode(hashlib.sha256(given["code_verifier"].encode()).digest()).decode().rstrip("=")
            )
            is_right = self._codes.pop(given["code"], None) == (challenge, given["redirect_uri"])
            return (200, {"id_token": self.token(*self.user)}) if is_right else (400, {"error": "invalid_grant"})
        places = {"jwks_uri": "keys", "authorization_endpoint": "authorize", "token_endpoint": "token"}
        return 200, {"issuer": self.url} | {name: f"{self.url}/{path}" for name, path in places.items()}
