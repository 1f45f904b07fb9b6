"""The routes by which reviewers settle open questions."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from vouchline.schemas.strict_json import read_object
from vouchline.serving.backend.protocol import LONGEST_WAIT
from vouchline.serving.desk import rulings
from vouchline.serving.desk.group_rulings import rule_on_group
from vouchline.serving.desk.requests import GroupRuling, Ruling
from vouchline.serving.routes.common import Patience, Reviewer, for_reviewers, json_response
from vouchline.serving.service import Service

_Wait = Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait for the workers.")]


def router(service: Service) -> APIRouter:
    routes = for_reviewers()

    @routes.post("/reviews/{case}")
    async def rule(case: str, request: Request, caller: Reviewer, wait: _Wait = rulings.WAIT) -> Response:
        """Rule on an open question or correct an answer, in the caller's name. It is safe to send again.

        After another ruling or a default, it gets 409.
        """
        ruling = Ruling.of(read_object(await request.body()))
        fate = await rulings.rule(service.backend_of(case), case, ruling, caller.name, wait)
        return json_response(fate.revision) if fate.revision else json_response({"id": case, "state": fate.state}, 202)

    @routes.get("/reviews/{case}/rulings")
    def own_rulings(case: str, caller: Reviewer) -> Response:
        """By question, what has become of the caller's latest ruling on a case."""
        return json_response(rulings.own_fates(service.backend_of(case), case, caller.name))

    @routes.post("/rulings")
    async def rule_on_many(request: Request, caller: Reviewer, wait: _Wait = rulings.WAIT) -> Response:
        """Give many cases one answer, with exceptions. Each case has its own result. It is safe to send again."""
        group = GroupRuling.of(read_object(await request.body()))
        return json_response(await rule_on_group(service, group, caller.name, wait))

    @routes.post("/redecide")
    async def redecide(request: Request, caller: Reviewer, wait: Patience = 30) -> Response:
        """Decide open reviews again, in the caller's name, and count the outcomes."""
        return json_response(await service.redecide(read_object(await request.body()), caller.name, wait))

    return routes
