"""The routes that list decisions and open reviews."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from vouchline.serving.routes.common import Limit, Skip, for_reviewers, json_response
from vouchline.serving.service import Service


def router(service: Service) -> APIRouter:
    routes = for_reviewers()

    @routes.get("/decisions")
    def decisions(search: Annotated[str, Query(max_length=200)] = "", limit: Limit = 50, skip: Skip = 0) -> Response:
        """The newest first. Each word of `search` must stand in the id, the case, an answer or a reason."""
        return json_response(service.decisions(search, limit, skip))

    @routes.get("/reviews")
    def reviews(limit: Limit = 50, skip: Skip = 0) -> Response:
        """The open reviews: by priority, then by due time, then the oldest first."""
        return json_response(service.reviews(limit, skip))

    return routes
