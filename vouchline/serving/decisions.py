"""Listing and searching the newest decisions of an app and of its free messages."""

from datetime import datetime
from operator import itemgetter

from vouchline.schemas.values import iso, millis
from vouchline.serving.backend.scratch import JsonRecord
from vouchline.serving.service import Service


def newest_decisions(service: Service, search: str, limit: int, skip: int, until: datetime | None = None) -> JsonRecord:
    """A page of the decisions that match `search`, whether `more` follow, and what was `searched`.

    `until` leaves out the later ones, so that pages do not shift while decisions come in.
    """
    held = [backend.index.decisions for backend in service.reviewed]
    # A decision that comes while the events are being read is left to the next request.
    newest = max(filter(None, (one.reach().until for one in held)), default=None)
    problems = [backend.unready() or backend.on_demand.read_events() for backend in service.reviewed if search.strip()]
    last = iso(millis(until)) if until else newest
    hits = [(hit, one) for one in held for hit in one.find(search, skip + limit + 1, last)]
    hits.sort(key=itemgetter(0), reverse=True)
    reaches = [one.reach(newest) for one in held]
    return {
        "decisions": [found for hit, one in hits[skip : skip + limit] if (found := one.listed(hit))],
        "more": len(hits) > skip + limit,
        "searched": {
            "decisions": sum(reach.decisions for reach in reaches),
            "since": min((reach.since for reach in reaches if reach.since), default=None),
            "until": newest,
            "without_event": sum(reach.without_event for reach in reaches),
            "problem": next(filter(None, problems), None),
        },
    }
