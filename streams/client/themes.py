"""Listing the themes of an app's open reviews."""

import logging
from typing import Any

from vouchline.processors.cases.themes import Member, Theme, members_in, themes_of
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.renaming import renamed_review
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.formats import FORMAT_OF
from vouchline.schemas.framing import Framer
from vouchline.schemas.masks import Mask
from vouchline.schemas.review_briefs import with_briefs
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.schema_registry import registry_at

log = logging.getLogger("vouchline")


def open_themes(app: CompiledApp, reader: Reader, topic: str, masked: bool = False) -> list[Theme]:
    """It reads the whole reviews `topic`. The largest theme is first. If `masked`, so are the events."""
    framer = Framer(FORMAT_OF["reviews"], topic, False, registry_at(reader.connection))
    themed: dict[bytes | None, tuple[str, list[Member]]] = {}
    for record in reader.whole(topic):
        themed.pop(record.key, None)
        try:
            review = (
                renamed_review(app.plan, with_briefs(framer.decode(record.value), record.headers))
                if record.value
                else None
            )
            if review and (members := members_in(_masked(app, review) if masked else review)):
                themed[record.key] = review["at"], members
        except (InvalidEvent, ValueError, LookupError, TypeError, AttributeError) as error:
            log.warning("%s is no review: %s", record.place, error)
    # Cases that were decided in the same millisecond joined their theme in the order of its size.
    dated = [(at, member.mark["size"], member) for at, members in themed.values() for member in members]
    return themes_of(member for *_, member in sorted(dated, key=lambda one: one[:2]))


def _masked(app: CompiledApp, review: dict[str, Any]) -> dict[str, Any]:
    """A review may be older than the app, and have a sensitive value under a former name."""
    if not any("theme" in shown for shown in review["questions"].values()):
        return review
    event = review["event"]
    mask = Mask(app.plan.mask.names | app.reader.hidden_in(event), texts=review.get("sensitive", ()))
    return review | {"event": mask.by_name(event, event)}
