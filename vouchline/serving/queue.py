"""Listing the open reviews of an app and of its free messages, as one queue."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from operator import itemgetter

from vouchline.processors.cases.briefs import CAUSES
from vouchline.processors.engine.renaming import renamed_review
from vouchline.schemas.values import show
from vouchline.serving.backend.masking import masked_review
from vouchline.serving.backend.protocol import Backend, NotFound
from vouchline.serving.backend.review_filter import Counts, ReviewFilter
from vouchline.serving.backend.review_queue import Place
from vouchline.serving.backend.scratch import JsonRecord
from vouchline.serving.service import Service

_THEMES_LISTED = 50


def reviews(
    service: Service,
    chosen: ReviewFilter,
    limit: int,
    skip: int,
    caller: str,
    held_by: str | None = None,
    handed_to: str | None = None,
) -> JsonRecord:
    """A page of the matching reviews, the most urgent first, with their counts."""
    counts, parts = Counts(), []
    for backend in service.reviewed:
        own, before = _at_desk(backend, _in_present_names(backend, chosen), held_by, handed_to), counts.matching
        for sort, count in backend.index.queue.counts(own).items():
            counts.add(own, sort, count)
        parts.append((backend, own, counts.matching - before))

    # A review is before the page if it would be so even with all of the other backend's ahead of it.
    places: list[tuple[Place, Backend]] = []
    start = skip
    for backend, own, matches in parts:
        passed = min(max(skip - (counts.matching - matches), 0), matches)
        start -= passed
        if limit and passed < matches:
            places += zip(backend.index.queue.places(own, limit + skip - passed, passed), repeat(backend))
    page = sorted(places, key=itemgetter(0))[start : start + limit]
    themes = counts.themes.most_common(_THEMES_LISTED)
    return {
        "open": sum(len(backend.index.queue) for backend in service.reviewed),
        "matching": counts.matching,
        "causes": with_titles(_listed("cause", counts.causes)),
        "questions": _listed("question", counts.questions),
        "themes": [{"question": question, "theme": theme, "count": count} for (question, theme), count in themes],
        "overdue": counts.overdue,
        "approval": counts.approval,
        "reviews": [shown(service, backend, review, caller) for backend, review in _fetched(iter(page))],
    }


def matching(service: Service, chosen: ReviewFilter) -> Iterator[tuple[Backend, JsonRecord]]:
    """The matching reviews as they are stored, the most urgent first. It reads only as far as it is asked."""
    each = [
        zip(backend.index.queue.matching(_in_present_names(backend, chosen)), repeat(backend))
        for backend in service.reviewed
    ]
    return _fetched(heapq.merge(*each, key=itemgetter(0)))


def review(service: Service, case: str, caller: str) -> JsonRecord:
    """The open review of a case. Raises NotFound if it has none."""
    for backend in service.reviewed:
        if found := backend.index.queue.get(case):
            return shown(service, backend, found, caller)
    raise NotFound(f"there is no open review of {show(case)}")


def shown(service: Service, backend: Backend, review: JsonRecord, caller: str) -> JsonRecord:
    """A stored review as a reviewer gets it: in the present names, masked, and with who works on it."""
    review = renamed_review(backend.app.plan, review)
    review.pop("was", None)
    if not service.unmasked:
        review = masked_review(backend.app, review)
    review.pop("sensitive", None)
    desk = backend.index.desk
    return review | {"desk": desk.about(review["case"], caller)} if desk else review


def with_titles(causes: list[JsonRecord]) -> list[JsonRecord]:
    """A cause that only a later release knows has its code for a title."""
    return [one | {"title": CAUSES.get(one["cause"], one["cause"])} for one in causes]


def _fetched(places: Iterator[tuple[Place, Backend]]) -> Iterator[tuple[Backend, JsonRecord]]:
    """The reviews at these places, but for those that have been closed meanwhile."""
    for place, backend in places:
        if found := backend.index.queue.get(place.case):
            yield backend, found


def _in_present_names(backend: Backend, chosen: ReviewFilter) -> ReviewFilter:
    return replace(chosen, question=chosen.question and backend.app.plan.renames.question(chosen.question))


def _at_desk(backend: Backend, chosen: ReviewFilter, held_by: str | None, handed_to: str | None) -> ReviewFilter:
    if held_by is None and handed_to is None:
        return chosen
    desk = backend.index.desk
    return replace(chosen, only=desk.cases(held_by, handed_to) if desk else frozenset())


def _listed(name: str, counts: Counter[str]) -> list[JsonRecord]:
    """The largest first."""
    return [{name: key, "count": count} for key, count in sorted(counts.items(), key=lambda one: (-one[1], one[0]))]
