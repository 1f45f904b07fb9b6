"""Listing and searching the newest decisions of an app and of its free messages."""

from operator import itemgetter

from vouchline.serving.backend.scratch import JsonRecord
from vouchline.serving.service import Service


def newest_decisions(service: Service, search: str, limit: int, skip: int) -> JsonRecord:
    """A page of the decisions that match `search`, whether `more` follow, and what was `searched`."""
    held = [backend.index.decisions for backend in service.reviewed]
    hits = [(hit, one) for one in held for hit in one.find(search, skip + limit + 1)]
    hits.sort(key=itemgetter(0), reverse=True)
    reaches = [one.reach() for one in held]
    return {
        "decisions": [found for hit, one in hits[skip : skip + limit] if (found := one.listed(hit))],
        "more": len(hits) > skip + limit,
        "searched": {
            "decisions": sum(reach.decisions for reach in reaches),
            "since": min((reach.since for reach in reaches if reach.since), default=None),
            "without_event": sum(reach.without_event for reach in reaches),
        },
    }
