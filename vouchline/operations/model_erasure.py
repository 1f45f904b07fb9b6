"""Carrying an erasure into the fitted models: the published one, the one kept for a rollback, and the app's file."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from vouchline.operations.erasure_record import GONE, WORKERS, ErasureRecord, listed
from vouchline.processors.audit.erasure import Selection
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.learning.origins import Document, Erased, has_origins, has_other_training, marks_of
from vouchline.processors.learning.registry import version_of
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.supplements import STARTED_KEY, read_supplements
from vouchline.schemas.values import parse, texts_in
from vouchline.streams.admin.model_publishing import Published
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import Topics


class ModelErasure:
    """It writes what it finds into `record`."""

    def __init__(self, app: CompiledApp, reader: Reader, topics: Topics, record: ErasureRecord) -> None:
        self._app = app
        self._reader = reader
        self._topics = topics
        self._file = app.files.model
        self._record = record

    def mark(self, selection: Selection) -> set[str]:
        """Record which demonstrations are of what is to be erased. Returns the ids and subjects that have some.

        One that came from a file has no case, and can be known only while the erased values are still there.
        """
        published = self._published()
        found = [one for one in selection.found.values() if one.case in selection.cases]
        texts = [text for one in found for text in texts_in(parse(one.event))]
        ids = selection.ids | {one.id for one in found}
        marks: set[str] = set()
        matched = set()
        for document in self._documents(published):
            marks |= marks_of(document, ids, selection.subjects, texts)
            matched |= {one for one in selection.ids if marks_of(document, [one], (), ())}
            matched |= {one for one in selection.subjects if marks_of(document, (), [one], ())}
        if marks:
            published.note_erased(marks)
        return matched

    def clean(self) -> bool:
        """Carry out all erasures so far. Returns whether the topic has had cases' values, and has no erased one now."""
        published = self._published()
        documents = list(self._documents(published))
        self._note_canary(published)
        if self._file.exists() and not _document(self._read_file()):
            self._record.left[str(self._file)] = "could not be read, so it may still hold the values"
            self._record.to_do.append(f"{self._file} could not be searched; delete it or fit again")
        if not documents:
            return False
        erased = published.erased()
        shown = {name for document in documents for name in erased.shown_by(document)}
        self._clean_topic(published, erased)  # first, as `run` publishes a changed file
        self._clean_file(erased)
        if shown:
            self._record.to_do.append(
                f"an erased demonstration was taken out of a model of {listed(shown)}, and under a promise that "
                "stops the slow path; remove the erased rows from your files of examples, and fit again"
            )
        self._note_left(documents, published)
        published = self._published()
        kept = [_document(published.artifact(back)) for back in (0, 1)]
        is_concerned = published.has_erased or any(map(has_origins, documents))
        is_clean = not any(erased.is_in(document) for document in kept if document)
        if not is_clean:
            self._note_holder(self._topics["_models"], erased, [document for document in kept if document])
        if is_concerned:
            self._note_workers()
        return is_concerned and is_clean

    def _note_workers(self) -> None:
        """A worker has its model in memory, where it cannot be read again."""
        if WORKERS in self._record.removed:
            self._record.removed["the workers' state and lessons"] = self._record.removed.pop(WORKERS)
        self._record.left["the model in each worker's memory"] = (
            "is replaced by the published one; a worker of other code, which that does not suit, keeps its own until "
            "it stops"
        )

    def _published(self) -> Published:
        return Published(self._reader, self._topics, self._app.name)

    def _documents(self, published: Published) -> Iterator[Document]:
        return filter(None, map(_document, (published.artifact(), published.artifact(back=1), self._read_file())))

    def _read_file(self) -> bytes | None:
        with suppress(OSError):
            return self._file.read_bytes()
        return None

    def _clean_topic(self, published: Published, erased: Erased) -> None:
        current, previous = _document(published.artifact()), _document(published.artifact(back=1))
        amended = _amended(current, erased) if current else None
        drops_previous = bool(previous and erased.is_in(previous))
        if amended or drops_previous:
            published.amend(amended, keeps_previous=not drops_previous)
        if drops_previous:
            self._record.left["the model that was kept for a rollback"] = (
                f"had erased values, and is taken off {self._topics['_models']}; delete your copies of it"
            )
        if current and previous and drops_previous and not _declared(previous) <= _declared(current):
            self._record.to_do.append(
                "the model before the published one had erased values, and was fitted for other code; "
                "stop any worker that still runs that code, as it goes on using that model"
            )

    def _clean_file(self, erased: Erased) -> None:
        from vouchline.processors.training.fit_app import write_model  # only an app that learns pays for scipy

        document = _document(self._read_file())
        if not (document and erased.is_in(document)):
            return
        if amended := _amended(document, erased):
            with suppress(OSError):  # it is read again
                write_model(self._file, amended)
        document = _document(self._read_file())
        if document and erased.is_in(document):
            self._note_holder(self._file, erased, [document])
        else:
            self._record.removed[f"the demonstrations in {self._file}"] = GONE

    def _note_holder(self, place: object, erased: Erased, documents: Collection[Document]) -> None:
        if cases := {case for document in documents for case in erased.learned_by(document)}:
            self._record.left[str(place)] = f"has a model that was trained on the rulings of {listed(cases)}"
            self._record.to_do.append(
                f"the model in {place} keeps what it learned from an erased case, such as its text's vector; "
                "fit again, publish, and then run `vouchline erase --finish`"
            )
        else:
            self._record.note_remains(place, ["a demonstration"])

    def _note_left(self, documents: Collection[Document], published: Published) -> None:
        fits = [fitted for document in documents for fitted in document["questions"].values()]
        if any(map(has_other_training, fits)) or any(document.get("facts") for document in documents):
            self._record.left["what the fitted models learned from files"] = (
                "is not searched; if a file had an erased row, fit twice without it"
            )
        if published.has_erased or any(map(has_origins, documents)):
            self._record.left["other copies of model files"] = "may have erased values, and cannot be published if so"

    def _note_canary(self, published: Published) -> None:
        searched = {version_of(one) for one in (published.artifact(), published.artifact(1), self._read_file()) if one}
        if self._canary_models() - searched:
            self._record.to_do.append(
                "a canary has a model of its own, which was not searched; if that has demonstrations or was fitted "
                "on rulings, fit it again or end the canary"
            )

    def _canary_models(self) -> set[str]:
        """The version of the canary's own model, if the worker that started last has one."""
        last_start: list[tuple[str, bytes | None]] = []
        for record in self._reader.whole(self._topics["_catalogs"]):
            if record.key == STARTED_KEY.encode():
                last_start.clear()
            last_start.append(((record.key or b"").decode(errors="replace"), record.value))
        marks = [supplement["canary"] for supplement in read_supplements(last_start) if "canary" in supplement]
        return {mark["model"] for mark in marks if "model" in mark}


def _document(artifact: bytes | None) -> Document | None:
    """None if there is no model, or a damaged one."""
    if artifact is None:
        return None
    from vouchline.schemas.artifacts import read_artifact  # only an app that learns pays for numpy

    with suppress(VouchlineError):
        return read_artifact(artifact)
    return None


def _declared(document: Document) -> set[str]:
    """The digests of the questions that it was fitted for."""
    return {fitted["declared"] for fitted in document["questions"].values()}


def _amended(document: Document, erased: Erased) -> bytes | None:
    """The model without its erased demonstrations, or None if it has none."""
    from vouchline.schemas.artifacts import write_artifact

    if not erased.shown_by(document):
        return None
    erased.withdraw_from(document)
    return write_artifact(document)
