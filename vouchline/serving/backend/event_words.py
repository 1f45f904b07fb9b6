"""Making cases searchable by their events. A decision does not hold its event, so that is read from the trace."""

from collections.abc import Iterable
from functools import partial

from vouchline.processors.audit.older_secrets import secrets_of
from vouchline.processors.audit.payloads import results_in
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.stages.extraction import event_in
from vouchline.schemas import chain
from vouchline.schemas.masks import Mask
from vouchline.schemas.values import parse
from vouchline.serving.backend.index import Index
from vouchline.serving.backend.search import words_of


class EventWords:
    """It leaves out all that the case's page masks, and whatever any other version of the app calls sensitive."""

    def __init__(self, app: CompiledApp, index: Index) -> None:
        self._app = app
        self._index = index
        self._sensitive = set(app.plan.mask.names)

    def note_catalogs(self, manifests: Iterable[bytes]) -> None:
        self._sensitive.update(name for manifest in manifests for name in parse(manifest).get("sensitive", ()))

    def take(self, key: str, value: bytes | None) -> None:
        """Take any record of the trace. Raises ValueError or LookupError for values that cannot be read."""
        case, is_values, seq = key.partition("/v")
        if not (is_values and value and (seq == "0" or self._sensitive)):
            return
        _, payloads = chain.read_values(value)
        if not self._sensitive:
            self._index.add_event(case, words_of(parse(event_in(payloads[0]))))
            return
        stages = list(map(parse, payloads))
        facts = results_in(stages).values
        if seq == "0":
            event = stages[0]["event"]
            mask = Mask(
                self._sensitive | self._app.reader.hidden_in(event), texts=secrets_of(self._app, event_in(payloads[0]))
            )
            self._index.add_event(case, words_of(mask.by_name(event | facts, event)))
        elif any((mask := Mask(self._sensitive)).places(facts)):  # a later stage has found one in the event's text
            self._index.decisions.rewrite(case, partial(mask.in_value, facts))
