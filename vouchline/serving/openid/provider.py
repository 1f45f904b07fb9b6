"""The authorization code flow with PKCE, by Authlib.

The server keeps no session. The browser holds the flow's state, and then sends the ID token as its bearer token. So any
of an app's servers can take any step, and they share no secret of their own.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth, StarletteOAuth2App
from authlib.oidc.core import CodeIDToken

from vouchline.schemas.errors import Unavailable
from vouchline.serving.access import Caller, NotAdmitted
from vouchline.serving.openid.settings import Settings

_KEYS_KEPT = 600
"""The seconds after which the provider's keys are fetched again, as it may have withdrawn one."""
_CLOCKS_DIFFER = 60

log = logging.getLogger("vouchline")


class Tokens(NamedTuple):
    """What the browser keeps."""

    token: str
    renewal: str | None
    """The refresh token, if the provider gives one."""


class Provider:
    """Each method raises Unavailable if the provider does not answer as one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client: StarletteOAuth2App = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=settings.client_secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.scopes, "code_challenge_method": "S256", "timeout": 10},
        )
        self._keys_fetched = time.monotonic()

    async def start(self, back_to: str, afresh: bool) -> dict[str, Any]:
        """The provider's `url` for the browser to go to, and the `state`, `nonce` and `code_verifier` that it keeps.

        `afresh` has the provider ask who it is, even if it still knows the browser.
        """
        with self._asking():
            await self._discover()
            return await self._client.create_authorization_url(back_to, **({"prompt": "login"} if afresh else {}))

    async def finish(self, back_to: str, code: str, code_verifier: str, nonce: str) -> Tokens:
        """Exchange the code that the browser came back with. Raises NotAdmitted if it, or the person, is refused."""
        with self._asking():
            granted = await self._client.fetch_access_token(back_to, code=code, code_verifier=code_verifier)
            return await self._admit(granted, nonce)

    async def renew(self, renewal: str) -> Tokens:
        """Get a new ID token, which says anew what groups the person is in. Raises NotAdmitted as `finish` does."""
        with self._asking():
            granted = await self._client.fetch_access_token(grant_type="refresh_token", refresh_token=renewal)
            return await self._admit({"refresh_token": renewal, **granted}, None)

    async def caller(self, token: str) -> Caller | None:
        """Whose ID token this is. None if it is none, has expired, or is that of somebody who may not review."""
        with suppress(NotAdmitted), self._asking():
            return await self._caller({"id_token": token}, None)
        return None

    async def _admit(self, granted: dict[str, Any], nonce: str | None) -> Tokens:
        await self._caller(granted, nonce)
        return Tokens(granted["id_token"], granted.get("refresh_token"))

    async def _caller(self, granted: dict[str, Any], nonce: str | None) -> Caller:
        await self._discover()
        claims = await self._client.parse_id_token(granted, nonce, claims_cls=CodeIDToken, leeway=_CLOCKS_DIFFER)
        if claims is None:
            raise NotAdmitted("the provider sent no ID token; the scopes must include openid")
        return self._settings.caller(claims)

    async def _discover(self) -> None:
        """Make sure that it is the named issuer, and that its keys are recent if they can be had."""
        issuer = (await self._client.load_server_metadata()).get("issuer")
        if not issuer or issuer.rstrip("/") != self._settings.issuer.rstrip("/"):
            raise Unavailable(f"the provider at {self._settings.issuer} calls itself {issuer}")
        if time.monotonic() > self._keys_fetched + _KEYS_KEPT:
            self._keys_fetched = time.monotonic()
            with suppress(httpx2.HTTPError, ValueError):  # an outage of the provider does not end the sessions
                await self._client.fetch_jwk_set(force=True)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except AuthlibBaseError as error:
            raise NotAdmitted(f"the sign-in was refused: {error.description or error.error}") from None
        except (httpx2.HTTPError, ValueError, RuntimeError) as error:
            log.warning("cannot use the provider at %s: %r", self._settings.issuer, error)
            raise Unavailable(f"the provider at {self._settings.issuer} does not answer") from None
