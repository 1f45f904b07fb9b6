"""The operations that HTTP and MCP both offer, on the desks of an app, its messages and the solver."""

from base64 import b64decode
from dataclasses import dataclass
from typing import Any

from vouchline.processors.audit import explain
from vouchline.processors.audit.findings import examine
from vouchline.processors.audit.grouping import Stored
from vouchline.schemas.chain import fresh
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.masks import MASK, Mask
from vouchline.schemas.records import Decision
from vouchline.schemas.strict_json import unrounded
from vouchline.schemas.values import clip, dump, plain, show
from vouchline.serving.backend.index import Index, JsonRecord
from vouchline.serving.backend.protocol import Backend, NotFound
from vouchline.sinks.render.quotes import highlighted
from vouchline.sinks.render.solution import page
from vouchline.solver import solution_of

_POINTS = 600


@dataclass(frozen=True)
class Service:
    desk: Backend
    messages: Backend | None
    """Of the app that `for_messages` made."""
    solver: Backend
    unmasked: bool = False

    @property
    def reviewed(self) -> list[Backend]:
        """The desks whose cases reviewers see."""
        return [self.desk, self.messages] if self.messages else [self.desk]

    @property
    def desks(self) -> list[Backend]:
        return [*self.reviewed, self.solver]

    def close(self) -> None:
        for desk in self.desks:
            desk.close()

    def desk_of(self, case: str) -> Backend:
        return next(
            (desk for desk in self.desks if desk.index.revisions(case) or desk.index.get("reviews", case)), self.desk
        )

    async def ask_text(self, message: dict[str, Any], seconds: float) -> tuple[str, JsonRecord | None]:
        if self.messages is None:
            raise NotFound(f"{self.desk.app.name} takes no free messages; declare that with app.for_messages(...)")
        sent, decision = await self.messages.ask(dump({"id": fresh().hex()} | unrounded(message)), seconds)
        return sent.id, decision

    async def solve(self, problem: dict[str, Any], seconds: float) -> tuple[str, JsonRecord | None]:
        sent, decision = await self.solver.ask(dump(problem | {"id": fresh().hex()}), seconds)
        return sent.id, decision

    def solved(self, decision: JsonRecord) -> JsonRecord:
        """With each of the model's attempts, and the solution as a page that runs no script."""
        solution = solution_of(Decision.of(decision, self.solver.app.plan.types))
        rounds = explain.explain(self.solver.trace(decision["case"])).models["solution"]["rounds"]
        attempts = [
            {"objection": one["objection"], "draft": (one["proposal"]["value"] or {}).get("draft")} for one in rounds
        ]
        return {
            "id": decision["id"],
            "case": decision["case"],
            **plain(solution),
            "rounds": attempts,
            "drawing": page(solution),
        }

    async def rule(self, case: str, ruling: dict[str, Any], by: str) -> JsonRecord | None:
        if ruling.keys() != {"question", "value"} or not isinstance(ruling["question"], str):
            raise InvalidEvent("a ruling has a question and a value, and no more; who makes it comes from the token")
        return await self.desk_of(case).rule(case, ruling["question"], ruling["value"], by)

    def decision(self, name: str) -> JsonRecord:
        """The latest revision of a case, or else of the latest case with this id."""
        for look in (Index.revisions, Index.with_id):
            for desk in self.desks:
                if found := look(desk.index, name):
                    return found[-1]
        raise NotFound(f"there is no recent decision {show(name)}")

    def decisions(self, search: str, limit: int, skip: int) -> JsonRecord:
        """Newest first."""
        found = [one for desk in self.reviewed for one in desk.index.newest(search, limit + skip)]
        found.sort(key=lambda decision: decision["at"], reverse=True)
        return {"decisions": found[skip : skip + limit]}

    def reviews(self, limit: int, skip: int) -> JsonRecord:
        """Oldest first."""
        desks = self.reviewed
        found = [self._masked(desk, one) for desk in desks for one in desk.index.oldest("reviews", limit + skip)]
        found.sort(key=lambda review: review["at"])
        return {"open": sum(desk.index.count("reviews") for desk in desks), "reviews": found[skip : skip + limit]}

    def _masked(self, desk: Backend, review: JsonRecord) -> JsonRecord:
        pipeline, event = desk.app.pipeline, review["event"]
        if self.unmasked or not pipeline.plan.mask.names:
            return review
        mask = Mask(pipeline.reader.hidden)
        questions = {
            q: held | {"candidates": mask.within(event, held["candidates"])} for q, held in review["questions"].items()
        }
        return review | {"event": mask.over(event, event), "questions": questions}

    def case(self, case: str) -> JsonRecord:
        """Its chain stage by stage, what replay finds, and what it rests on if its values can be trusted."""
        desk = self.desk_of(case)
        logged = desk.logged(case)  # first, or it could have a link that is newer than the trace
        trace, revisions, present = desk.trace(case), desk.index.revisions(case), desk.app.manifest
        published = {str(one["revision"]): dump(one) for one in revisions}
        finding = examine(Stored(trace, published, logged=logged), desk.runtime.replay)
        found = {
            "case": case,
            "replay": plain(finding),
            "revisions": revisions,
            "stages": explain.stages(trace, self.unmasked, present),
        }
        try:
            story = explain.explain(trace, self.unmasked, present)
        except VouchlineError:
            return found | {"story": None, "texts": {}}
        texts = {source: [one._asdict() for one in stretches] for source, stretches in highlighted(story).items()}
        return found | {"story": plain(story), "texts": texts}

    def flips(self, case: str) -> JsonRecord:
        desk = self.desk_of(case)
        found: JsonRecord = plain(desk.runtime.explain(desk.trace(case), self.unmasked).flips)
        return found

    def watch(self) -> JsonRecord:
        index = self.desk.index
        return {"calibration": index.spread("calibration", _POINTS), "drift": index.spread("drift", _POINTS)}

    def dead(self, limit: int, skip: int) -> JsonRecord:
        # Bytes that cannot be read cannot be masked in part.
        hidden = self.desk.app.plan.mask.names and not self.unmasked
        letters = [
            {name: one[name] for name in ("letter", "kind", "at", "reason", "origin", "size")}
            | {"text": MASK if hidden else clip(b64decode(one["value"] or "").decode(errors="replace"), 2000)}
            for one in self.desk.index.oldest("dead", limit, skip)
        ]
        return {"count": self.desk.index.count("dead"), "letters": letters}

    def redrive(self, letter: str) -> None:
        if (found := self.desk.index.get("dead", letter)) is None:
            raise NotFound(f"there is no dead letter {show(letter)}")
        self.desk.redrive(found)
