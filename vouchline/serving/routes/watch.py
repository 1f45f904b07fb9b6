"""The route that tells how the promises hold."""

from collections import defaultdict
from operator import itemgetter

from fastapi import APIRouter, Response

from vouchline.serving.backend.index import Index, JsonRecord
from vouchline.serving.routes.common import for_reviewers, json_response
from vouchline.serving.service import Service

_ALARMS_OF_EACH = 100


def router(service: Service) -> APIRouter:
    routes = for_reviewers()

    @routes.get("/watch")
    def watch() -> Response:
        """Calibration records and drift alarms, oldest first. Each promise is thinned, and keeps its changes."""
        backend = service.backend
        return json_response({"calibration": backend.promises.for_charts(), "drift": _latest_alarms(backend.index)})

    return routes


def _latest_alarms(index: Index) -> list[JsonRecord]:
    """The latest alarms on each question and field, so that a restless one hides no other's."""
    by_subject = defaultdict(list)
    for alarm in index.oldest("drift", index.count("drift")):
        by_subject[str(alarm.get("kind")), str(alarm.get("name"))].append(alarm)
    return sorted((one for alarms in by_subject.values() for one in alarms[-_ALARMS_OF_EACH:]), key=itemgetter("at"))
