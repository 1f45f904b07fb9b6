"""Who may come in: by a token from the environment, or on loopback by being on this machine."""

import getpass
import hmac
import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.framing import MAX_BYTES
from vouchline.sinks.prometheus.exporter import is_loopback

REVIEWERS, CLIENTS = "VOUCHLINE_REVIEWERS", "VOUCHLINE_CLIENTS"
_SHORTEST_TOKEN = 16
_OPEN = ("/", "/health", "/ready")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; "
        "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


@dataclass(frozen=True)
class Caller:
    name: str
    reviews: bool
    """Whether they may see all cases, and rule. A client may only ask, and look up what it knows the id of."""


def tokens_from_environment() -> dict[str, Caller]:
    tokens = {}
    for variable in (CLIENTS, REVIEWERS):
        for entry in os.environ.get(variable, "").replace(",", " ").split():
            name, _, token = entry.partition("=")
            if not 0 < len(name) <= 200 or len(token) < _SHORTEST_TOKEN or not token.isascii() or token in tokens:
                raise VouchlineError(
                    f"{variable} lists NAME=TOKEN, each token its own and of {_SHORTEST_TOKEN} or more characters"
                )
            tokens[token] = Caller(name, variable == REVIEWERS)
    return tokens


class Access:
    """No cookie is set, so no other page can borrow a reviewer's credential. The caller goes into the scope's state."""

    def __init__(self, app: ASGIApp, tokens: dict[str, Caller]) -> None:
        self._app, self._tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        scope.setdefault("state", {})["caller"] = caller = self._caller(headers)
        refusal = self._foreign(headers, scope["method"])
        if not (refusal or caller or scope["path"] in _OPEN or scope["path"].startswith("/console/")):
            refusal = 401, "give a token, as Authorization: Bearer TOKEN"
        body = b"" if refusal else await _body(headers, receive)
        if refusal or body is None:
            status, why = refusal or (413, f"the body is over the limit of {MAX_BYTES:,} bytes")
            challenge = {"www-authenticate": "Bearer"} if status == 401 else None
            return await JSONResponse({"detail": why}, status, challenge)(scope, receive, guarded)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replayed() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replayed, guarded)

    def _caller(self, headers: Headers) -> Caller | None:
        if not self._tokens:
            return Caller(f"{_user()} (local)", True)
        scheme, _, given = headers.get("authorization", "").partition(" ")
        found = [
            one for token, one in self._tokens.items() if hmac.compare_digest(token.encode(), given.strip().encode())
        ]
        return found[0] if found and scheme.lower() == "bearer" else None

    def _foreign(self, headers: Headers, method: str) -> tuple[int, str] | None:
        try:
            host, origin = urlsplit(f"//{headers.get('host', '')}"), urlsplit(headers.get("origin", ""))
        except ValueError:
            return 403, "its Host or Origin cannot be read"
        # A name that is pointed at this machine would make a stranger's page the same origin.
        if not self._tokens and not is_loopback(host.hostname or ""):
            return 403, "with no tokens set, it answers only under a loopback address"
        site = headers.get("sec-fetch-site")
        strange = site not in ("same-origin", "none") if site else "origin" in headers and origin.netloc != host.netloc
        if strange and method not in ("GET", "HEAD"):
            return 403, "a page of another origin may not send this"
        return None


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


async def _body(headers: Headers, receive: Receive) -> bytes | None:
    """None past the limit."""
    body, more, stated = bytearray(), True, headers.get("content-length", "")
    if stated.isdecimal() and int(stated) > MAX_BYTES:
        return None
    while more and len(body) <= MAX_BYTES:
        message = await receive()
        body += message.get("body", b"")
        more = message.get("more_body", False)
    return None if len(body) > MAX_BYTES else bytes(body)
