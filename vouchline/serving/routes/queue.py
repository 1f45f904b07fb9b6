"""The routes that list decisions and open reviews."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from vouchline.serving import queue
from vouchline.serving.backend.recent_decisions import KEPT
from vouchline.serving.backend.review_filter import ReviewFilter
from vouchline.serving.decisions import newest_decisions
from vouchline.serving.routes.common import Limit, Reviewer, for_reviewers, json_response
from vouchline.serving.service import Service

_Words = Annotated[str, Query(max_length=200)]
_Name = Annotated[str, Query(max_length=200, description="Empty for any.")]


def router(service: Service) -> APIRouter:
    routes = for_reviewers()

    @routes.get("/decisions")
    def decisions(
        search: _Words = "", limit: Limit = 50, skip: Annotated[int, Query(ge=0, le=3 * KEPT)] = 0
    ) -> Response:
        """Those whose id or case is `search`, and then the newest.

        Each word of `search` must stand in the id, the case, an answer, a reason or an unmasked value of the event.
        """
        return json_response(newest_decisions(service, search, limit, skip))

    @routes.get("/reviews")
    def reviews(
        caller: Reviewer,
        search: _Words = "",
        question: _Name = "",
        cause: _Name = "",
        theme: _Name = "",
        overdue: bool | None = None,
        approval: Annotated[bool | None, Query(description="Whether a ruling waits for a second person.")] = None,
        held_by: _Name = "",
        handed_to: _Name = "",
        handed: Annotated[bool, Query(description="Only those that were handed to the caller.")] = False,
        limit: Annotated[int, Query(ge=0, le=500, description="0 gives only the counts.")] = 50,
        skip: Annotated[int, Query(ge=0, le=1_000_000_000)] = 0,
    ) -> Response:
        """The open reviews: by priority, then by due time, then the oldest first.

        Each word of `search` must stand in the id, the case or an unmasked value of the event.
        """
        chosen = ReviewFilter(search, question or None, cause or None, theme or None, overdue, approval)
        recipient = caller.name if handed else handed_to or None
        return json_response(queue.reviews(service, chosen, limit, skip, caller.name, held_by or None, recipient))

    @routes.get("/reviews/{case}")
    def review(case: str, caller: Reviewer) -> Response:
        """The open review of a case."""
        return json_response(queue.review(service, case, caller.name))

    return routes
