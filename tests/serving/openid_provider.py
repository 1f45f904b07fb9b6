"""An OpenID Connect provider on loopback, after OpenID Connect Core 1.0 and RFC 7636. It signs with PyJWT."""

import hashlib
import json
import secrets
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT, SECRET = "desk", "the-clients-secret"


class OpenIDProvider(ThreadingHTTPServer):
    """It signs in whoever `person` is, without asking."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.person = {"email": "Ann@example.com", "groups": ["refund desk"]}
        self.is_down, self.renews = False, True
        self.authorizations, self.grants = [], {}
        self.change_key()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def change_key(self):
        self.key, self.key_id = rsa.generate_private_key(65537, 2048), secrets.token_hex(4)

    def environment(self):
        given = {"ISSUER": self.url, "CLIENT_ID": CLIENT, "CLIENT_SECRET": SECRET}
        given |= {"REVIEWERS": "group:refund desk, Bob@example.com", "ADMINS": "group:leads"}
        return {f"VOUCHLINE_OIDC_{name}": value for name, value in given.items()}

    def id_token(self, key=None, algorithm="RS256", **changed):
        now = int(time.time())
        claims = {"iss": self.url, "sub": "1", "aud": CLIENT, "iat": now, "exp": now + 300, **self.person, **changed}
        claims = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(claims, self.key if key is None else key, algorithm, {"kid": self.key_id})

    def grant(self, form):
        """The tokens for a request to the token endpoint, or None. Each code and refresh token works once."""
        asked = self.grants.pop(form.get("code") or form.get("refresh_token"), None)
        if asked is None or (form["grant_type"] == "refresh_token" and not self.renews):
            return None
        if form["grant_type"] == "authorization_code":
            challenge = urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
            if (challenge, form["redirect_uri"]) != (asked["code_challenge"], asked["redirect_uri"]):
                return None
        self.grants[renewal := secrets.token_hex(8)] = {}
        token = self.id_token(nonce=asked.get("nonce"), jti=renewal)
        return {"access_token": "opaque", "token_type": "Bearer", "id_token": token, "refresh_token": renewal}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, address = self.server, urlsplit(self.path)
        if address.path == "/authorize":
            asked = dict(parse_qsl(address.query))
            provider.authorizations.append(asked)
            provider.grants[code := secrets.token_hex(8)] = asked
            back = f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
            self.reply(302, {}, Location=back)
        elif address.path == "/keys":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(provider.key.public_key(), as_dict=True)
            self.reply(200, {"keys": [key | {"kid": provider.key_id}]})
        else:
            endpoints = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys"}
            described = {name: provider.url + path for name, path in endpoints.items()} | {"issuer": provider.url}
            self.reply(200, described | {"id_token_signing_alg_values_supported": ["RS256", "HS256", "none"]})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.headers["Authorization"] != f"Basic {b64encode(f'{CLIENT}:{SECRET}'.encode()).decode()}":
            return self.reply(401, {"error": "invalid_client"})
        tokens = self.server.grant(form)
        return self.reply(200, tokens) if tokens else self.reply(400, {"error": "invalid_grant"})

    def reply(self, status, body, **headers):
        self.send_response(503 if self.server.is_down else status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"down" if self.server.is_down else json.dumps(body).encode())

    def log_message(self, *_):
        pass
