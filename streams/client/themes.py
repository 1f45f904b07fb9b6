"""Listing the themes of an app's open reviews."""

import logging

from vouchline.processors.cases.themes import Member, Theme, members_in, themes_of
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.renaming import renamed_review
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.formats import FORMAT_OF
from vouchline.schemas.framing import Framer
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.schema_registry import registry_at

log = logging.getLogger("vouchline")


def open_themes(app: CompiledApp, reader: Reader, topic: str) -> list[Theme]:
    """It reads the whole reviews `topic`. The largest theme is first."""
    framer = Framer(FORMAT_OF["reviews"], topic, False, registry_at(reader.connection))
    themed: dict[bytes | None, tuple[str, list[Member]]] = {}
    for record in reader.whole(topic):
        themed.pop(record.key, None)
        try:
            review = renamed_review(app.plan, framer.decode(record.value)) if record.value else None
            if review and (members := members_in(review)):
                themed[record.key] = review["at"], members
        except (InvalidEvent, ValueError, LookupError, TypeError, AttributeError) as error:
            log.warning("%s is no review: %s", record.place, error)
    # Cases that were decided in the same millisecond joined their theme in the order of its size.
    dated = [(at, member.mark["size"], member) for at, members in themed.values() for member in members]
    return themes_of(member for *_, member in sorted(dated, key=lambda one: one[:2]))
