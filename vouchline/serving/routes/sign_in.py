"""The routes by which the console signs a person in. They need no token, and are not for other programs."""

from typing import TYPE_CHECKING

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from vouchline.serving.routes.common import json_response

if TYPE_CHECKING:
    from vouchline.serving.openid.provider import Provider


class _Start(BaseModel):
    back_to: str
    """The console's address, as the browser sees it. The provider accepts only those that are registered with it."""
    afresh: bool = False


class _Finish(BaseModel):
    back_to: str
    code: str
    code_verifier: str
    nonce: str = Field(min_length=1)


class _Renew(BaseModel):
    renewal: str


def router(provider: "Provider | None", has_tokens: bool) -> APIRouter:
    routes = APIRouter(prefix="/sign-in", include_in_schema=False)

    @routes.get("/ways")
    def ways() -> Response:
        return json_response({"provider": provider is not None, "token": has_tokens})

    if provider is None:
        return routes

    @routes.post("/start")
    async def start(given: _Start) -> Response:
        return json_response(await provider.start(given.back_to, given.afresh))

    @routes.post("/finish")
    async def finish(given: _Finish) -> Response:
        tokens = await provider.finish(given.back_to, given.code, given.code_verifier, given.nonce)
        return json_response(tokens._asdict())

    @routes.post("/renew")
    async def renew(given: _Renew) -> Response:
        return json_response((await provider.renew(given.renewal))._asdict())

    return routes
