"""The routes of dead letters."""

from fastapi import APIRouter, Response

from vouchline.serving.routes.common import Limit, Skip, for_reviewers, json_response, pending
from vouchline.serving.service import Service


def router(service: Service) -> APIRouter:
    routes = for_reviewers()

    @routes.get("/dead")
    def dead(limit: Limit = 50, skip: Skip = 0) -> Response:
        """The dead letters that have not been re-driven, oldest first."""
        return json_response(service.dead(limit, skip))

    @routes.post("/dead/{letter}/redrive", status_code=202)
    def redrive(letter: str) -> Response:
        """Send a dead letter through the app again."""
        service.redrive(letter)
        return pending(letter)

    return routes
