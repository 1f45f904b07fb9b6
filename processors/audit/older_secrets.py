"""The sensitive values of a stored case that only the app can tell: those in an older form of event, and defaults."""

from contextlib import suppress

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.stages.extraction import event_in
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent
from vouchline.schemas.values import dump, parse


def masking_manifest(app: CompiledApp, trace: Trace) -> bytes:
    """The app's manifest, in which the older names of this case's sensitive fields are sensitive too.

    It also has `secrets`: see `secrets_of`.
    """
    if not app.reader.hidden:
        return app.manifest
    manifest = parse(app.manifest)
    with suppress(ValueError, LookupError, TypeError):  # what cannot be read is not shown
        _, (opening, *_) = chain.read_values(trace.records[f"{trace.case}/v0"] or b"")
        manifest["secrets"] = sorted(secrets_of(app, event_in(opening)))
        if app.reader.upcaster:
            manifest["sensitive"] += sorted(app.reader.hidden_in(parse(opening)["event"]))
    return dump(manifest)


def secrets_of(app: CompiledApp, event: bytes) -> set[str]:
    """The values that the app reads for an event's sensitive fields, such as the default of one that is absent."""
    with suppress(InvalidEvent):
        return app.plan.mask.texts_in(app.reader.validate(event).__dict__)
    return set()
