"""The routes of the solver, which every caller may use."""

import asyncio

from fastapi import APIRouter, Request, Response

from vouchline.schemas.strict_json import read_object
from vouchline.serving.routes.common import Wait, json_response, pending
from vouchline.serving.service import Service


def router(service: Service) -> APIRouter:
    routes = APIRouter(tags=["asking"])

    @routes.post("/solve")
    async def solve(request: Request, wait: Wait = 300) -> Response:
        """Solve a problem in words, or a clingo program."""
        id, decision = await service.solve(read_object(await request.body()), wait)
        return json_response(await asyncio.to_thread(service.solved, decision)) if decision else pending(id)

    return routes
