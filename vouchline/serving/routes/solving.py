"""The routes of the solver, which every caller may use."""

from fastapi import APIRouter, Request, Response

from vouchline.schemas.strict_json import read_object
from vouchline.serving.routes.common import Wait, json_response, pending
from vouchline.serving.service import Service
from vouchline.serving.solving import Solving


def router(service: Service) -> APIRouter:
    routes = APIRouter(tags=["asking"])
    solving = Solving(service.solver)

    @routes.get("/solve")
    def solver_offer() -> Response:
        """Examples to start from, and the limits of what a problem may choose."""
        return json_response(solving.offer())

    @routes.post("/solve")
    async def solve(request: Request, wait: Wait = 300) -> Response:
        """Solve a problem in words, or a clingo program."""
        id, result = await solving.solve(read_object(await request.body()), wait)
        return json_response(result) if result else pending(id)

    return routes
