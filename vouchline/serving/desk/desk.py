"""What reviewers do at the desk: take the next case, hold it, skip it and hand it over."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from vouchline.schemas.errors import InvalidEvent, Unavailable
from vouchline.schemas.values import millis, show
from vouchline.serving import queue
from vouchline.serving.backend.index import JsonRecord
from vouchline.serving.backend.protocol import Backend, Conflict, NotFound
from vouchline.serving.backend.review_filter import ReviewFilter, Traits
from vouchline.serving.desk import leases
from vouchline.serving.desk.fates import CaseView
from vouchline.serving.desk.overview import Overview
from vouchline.serving.desk.records import CaseState
from vouchline.serving.desk.requests import Handing, Hold, Next
from vouchline.serving.desk.store import Move
from vouchline.serving.service import Service


class Desk:
    """Its methods block, and return JSON values. `by` is the reviewer who calls."""

    def __init__(self, service: Service, reviewers: set[str]) -> None:
        """`reviewers` are those who have a token. Others become known when they come to the desk."""
        self._service = service
        self._reviewers = reviewers
        self._overviews = {backend: Overview(backend, service.unmasked) for backend in service.reviewed}
        for backend, overview in self._overviews.items():
            backend.index.desk = overview

    def next(self, asked: Next, by: str) -> JsonRecord:
        """Lease the most urgent review that is free for this reviewer. Those that were handed to them come first."""
        self._arrive(by)
        terms = (asked.question or None, asked.cause or None, asked.theme or None, asked.overdue, asked.approval)
        chosen = ReviewFilter(asked.search or "", *terms)
        for backend, review in self._candidates(chosen, by, only_handed=bool(asked.handed)):
            case, desk = review["case"], backend.desk
            take = partial(_taken_from_queue, backend, case, chosen, by, asked.tab)
            with suppress(leases.Taken):
                take(desk.state(case), desk.now())  # most are passed over without asking Kafka
                desk.change(case, take)
                return self._with_warning({"review": queue.shown(self._service, backend, review, by)})
        return self._with_warning({"review": None})

    def _candidates(self, chosen: ReviewFilter, by: str, only_handed: bool) -> Iterator[tuple[Backend, JsonRecord]]:
        if handed := frozenset().union(*(overview.cases(None, by) for overview in self._overviews.values())):
            yield from queue.matching(self._service, replace(chosen, only=handed))
        if not only_handed:
            yield from queue.matching(self._service, chosen)

    def hold(self, case: str, asked: Hold, by: str) -> JsonRecord:
        """Take or renew a lease. One who has nothing left to rule on gets none, or they would keep others from it."""
        self._arrive(by)
        backend, view = self._open_case(case)

        def held(state: CaseState, now: int) -> CaseState:
            if not view.left_for(by, state, now):
                return leases.release(state, now, by)
            return leases.hold(state, now, by, asked.tab, asked.take_over)

        return self._change(backend, case, by, held)

    def release(self, case: str, tab: str, by: str) -> JsonRecord:
        """It does nothing to a case that is closed, or that another reviewer holds."""
        return self._change(self._service.backend_of(case), case, by, partial(leases.release, by=by, tab=tab))

    def skip(self, case: str, by: str) -> JsonRecord:
        self._arrive(by)
        backend, _ = self._open_case(case)
        return self._change(backend, case, by, partial(leases.skip, by=by))

    def hand_over(self, case: str, asked: Handing, by: str) -> JsonRecord:
        self._arrive(by)
        backend, view = self._open_case(case)
        if asked.to == by:
            raise InvalidEvent("a case is handed to another reviewer, not to oneself")
        if asked.to not in self._known():
            raise InvalidEvent(f"there is no reviewer {show(asked.to)}; GET /reviewers lists those who are known")
        if all(view.has_proposed(name, asked.to) for name in view.open):
            raise Conflict(f"{asked.to} has proposed this ruling, so somebody else must approve it")
        dues = [millis(datetime.fromisoformat(shown["due"])) for shown in view.open.values() if shown.get("due")]
        note = (asked.note or "").strip() or None
        move = partial(leases.hand_over, by=by, to=asked.to, note=note, due=min(dues, default=None))
        return self._change(backend, case, by, move)

    def reviewers(self, by: str) -> JsonRecord:
        """The others, to whom a case can be handed."""
        self._arrive(by)
        return self._with_warning({"reviewers": sorted(self._known() - {by}, key=str.casefold)})

    def _known(self) -> set[str]:
        return self._reviewers | self._service.backend.desk.visitors()

    def _arrive(self, by: str) -> None:
        for backend in self._service.reviewed:
            if problem := backend.unready():
                raise Unavailable(problem)
            backend.desk.catch_up()
        self._service.backend.desk.note_visit(by)

    def _open_case(self, case: str) -> tuple[Backend, CaseView]:
        backend = self._service.backend_of(case)
        view = CaseView(backend, case)
        if not view.open:
            raise NotFound(f"there is no open review of {show(case)}")
        return backend, view

    def _change(self, backend: Backend, case: str, by: str, move: Move) -> JsonRecord:
        backend.desk.change(case, move)
        return self._with_warning({"desk": self._overviews[backend].about(case, by)})

    def _with_warning(self, result: JsonRecord) -> JsonRecord:
        warning = next(filter(None, (backend.desk.warning for backend in self._service.reviewed)), None)
        return result | {"warning": warning} if warning else result


def _taken_from_queue(
    backend: Backend, case: str, chosen: ReviewFilter, by: str, tab: str, state: CaseState, now: int
) -> CaseState:
    """Raises Taken unless the case is free, and the reviewer can rule on one of its matching questions."""
    if leases.is_free_for(state, now, by, tab):
        view = CaseView(backend, case)
        chosen = replace(chosen, question=chosen.question and view.present(chosen.question))
        if any(not chosen.unmet(Traits.of(name, view.open[name])) for name in view.left_for(by, state, now)):
            return leases.hold(state, now, by, tab)
    raise leases.Taken("it is not for this reviewer")
