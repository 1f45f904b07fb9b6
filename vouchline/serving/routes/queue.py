"""The routes that list decisions and open reviews, the classes of a question, and the figures of the team."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AwareDatetime

from vouchline.serving import queue, team
from vouchline.serving.answers import known_answers
from vouchline.serving.backend.recent_decisions import KEPT
from vouchline.serving.backend.review_filter import ReviewFilter
from vouchline.serving.decisions import newest_decisions
from vouchline.serving.routes.common import Limit, Reviewer, for_reviewers, json_response
from vouchline.serving.service import Service

_Words = Annotated[str, Query(max_length=200)]
_Until = Annotated[AwareDatetime | None, Query(description="Leave out later decisions, so that pages hold still.")]
_Name = Annotated[str, Query(max_length=200, description="Empty for any.")]


def router(service: Service) -> APIRouter:
    routes = for_reviewers()

    @routes.get("/decisions")
    def decisions(
        search: _Words = "", limit: Limit = 50, skip: Annotated[int, Query(ge=0, le=3 * KEPT)] = 0, until: _Until = None
    ) -> Response:
        """Those whose id or case is `search`, and then the newest.

        Each word of `search` must stand in the id, the case, an answer, a reason or an unmasked value of the event.
        """
        return json_response(newest_decisions(service, search, limit, skip, until))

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

    @routes.get("/questions/{name}/answers")
    def answers(name: str, prefix: Annotated[str, Query(max_length=2000)] = "", limit: Limit = 50) -> Response:
        """The classes that a learned text question knows, and that `prefix` begins, is part of, or is close to."""
        return json_response(known_answers(service, name, prefix, limit))

    @routes.get("/team")
    def team_figures(days: Annotated[float, Query(gt=0, le=3650)] = 7) -> Response:
        """The backlog now, and the waiting times, rulings and audits of the last `days`."""
        return json_response(team.team(service, days))

    return routes
