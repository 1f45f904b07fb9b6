"""The route that tells how the promises hold."""

from fastapi import APIRouter, Response

from vouchline.serving.routes.common import for_reviewers, json_response
from vouchline.serving.service import Service


def router(service: Service) -> APIRouter:
    routes = for_reviewers()

    @routes.get("/watch")
    def watch() -> Response:
        """Calibration records and drift alarms, oldest first."""
        return json_response(service.watch())

    return routes
