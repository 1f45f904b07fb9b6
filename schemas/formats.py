"""Which of our Avro schemas describes the records of each topic, and how a later format is refused."""

import json

from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.records import FORMAT

FORMAT_OF = {
    "decisions": "decision",
    "reviews": "review",
    "labels": "label",
    "dead": "dead",
    "drift": "drift",
    "calibration": "calibration",
    "checkpoints": "checkpoint",
    "erasures": "erasure",
    "knowledge": "knowledge",
    "runs": "run",
    "_catalogs": "manifest",
    "_joined": "joined",
    "_leaves": "leaves",
    "_lessons": "lesson",
    "_models": "model",
    "_offsets": "offset",
    "_skips": "skip",
    "_summaries": "summary",
    "_windows": "window",
    **dict.fromkeys(("_state", "_trees"), "state"),
    **dict.fromkeys(("_inbox", "_decision", "_check", "_dispatch", "_gate", "_repair"), "parcel"),
}
"""By the topic's short name. The trace has two, `link` and `values`; events and the windows' tables have none."""

TIMED_REVIEW = "review2"
"""The second version of `review`, with priorities, due times and former names. Only apps that have those write it."""
THEMED_REVIEW = "review3"
"""The third version of `review`. Only a review that has a theme is written in it."""
APPROVAL_REVIEW = "review4"
"""The fourth version of `review`. Only a review that needs approval is written in it."""
THEMED_DRIFT = "drift2"
"""The second version of `drift`, which describes the alarms about themes too."""
CANARY_DECISION = "decision2"
"""The second version of `decision`, with a canary's mark. Only a canary's decisions are written in it."""
NOTED_LABEL = "label2"
"""The second version of `label`, with notes and corrections. Workers read both."""
JOINED_CORRECTION = "joined2"
"""The second version of `joined`. Only corrections are written in it."""


def refuse_if_later(stored: str | bytes, source: object) -> None:
    """Raises VouchlineError if JSON that could not be read is of a later format, so that it is not called damaged."""
    try:
        later = json.loads(stored)["format"] > FORMAT
    except (ValueError, LookupError, TypeError, RecursionError):
        return
    if later:
        raise VouchlineError(f"{source} was written by a later release of Vouchline; upgrade this one") from None
