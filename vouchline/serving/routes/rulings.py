"""The routes by which reviewers settle open questions."""

from fastapi import APIRouter, Request, Response

from vouchline.schemas.strict_json import read_object
from vouchline.serving.routes.common import Patience, Reviewer, for_reviewers, json_response, pending
from vouchline.serving.service import Service


def router(service: Service) -> APIRouter:
    routes = for_reviewers()

    @routes.post("/reviews/{case}")
    async def rule(case: str, request: Request, caller: Reviewer) -> Response:
        """Rule on an open question, in the caller's name. After another ruling or a default, it gets 409."""
        revision = await service.rule(case, read_object(await request.body()), caller.name)
        return json_response(revision) if revision else pending(case)

    @routes.post("/redecide")
    async def redecide(request: Request, caller: Reviewer, wait: Patience = 30) -> Response:
        """Decide open reviews again, in the caller's name, and count the outcomes."""
        return json_response(await service.redecide(read_object(await request.body()), caller.name, wait))

    return routes
