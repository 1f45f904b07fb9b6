"""Reading the cases of a running app that have a ruling or an outcome, as examples for a fit."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from vouchline.processors.audit.grouping import grouped
from vouchline.processors.audit.reruns import reopen
from vouchline.processors.audit.verify import manifest_of, verify
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.changes.catalog_change import CatalogChange
from vouchline.processors.changes.present_names import renamed_manifest, renames_among
from vouchline.processors.changes.rerun import RecordedModels, Rerun
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.known_labels import KnownLabel, true_answer, with_label
from vouchline.processors.training.examples import Example
from vouchline.processors.training.rulings import Rulings
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent, VouchlineError
from vouchline.schemas.framing import Framer
from vouchline.schemas.values import parse
from vouchline.streams.admin.erasure import erased_cases
from vouchline.streams.client.case_reader import CaseReader
from vouchline.streams.kafka.lessons import decode_lesson
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.kafka.topics import Topics, names_of

Labels = dict[str, dict[str, Any]]
"""By case and by question, the true answer."""


def read_rulings(app: CompiledApp, reader: Reader) -> Rulings:
    """The labelled cases, the latest label first. Raises VouchlineError if the app has never run on this broker."""
    topics = Topics(names_of(app), 0, 0)
    if not reader.existing([topics["trace"]]):
        raise VouchlineError(f"there are no rulings to read, as this Kafka has no topic {topics['trace']}")
    labels = _standing_labels(app.plan, reader, topics)
    opener = _Opener(app)
    cases = CaseReader(reader, app)
    pieces = (piece for piece in cases.pieces() if piece[0] in labels)
    examples = {}
    for stored in grouped(pieces, cases.manifests()):
        if example := opener.example(stored.trace, labels[stored.trace.case]):
            examples[stored.trace.case] = example
    erased = erased_cases(reader, topics)  # last, for an erasure that came meanwhile
    usable = [examples[case] for case in reversed(labels) if case in examples and case not in erased]
    return Rulings(usable, +opener.left_out)


def _standing_labels(plan: Plan, reader: Reader, topics: Topics) -> Labels:
    """Each case's latest outcome or else its latest ruling, unless it was retracted. The latest label comes last.

    Lessons outlast the labels' retention, and know of labels that have expired. Documents and estimates have none.
    """
    labels: Labels = defaultdict(dict)
    for case, question, answer in _lessons(reader, topics):
        labels[case][plan.renames.question(question)] = plan.renames.answer(question, answer)
    known: dict[str, list[KnownLabel]] = {}
    framer = Framer("joined", topics["_joined"], True, None)
    for record in reader.whole(topics["_joined"]):
        label = framer.decode(record.value or b"")
        question = plan.renames.question(label["question"])
        new = KnownLabel(question, label["by"], label["kind"], plan.renames.answer(question, label["value"]))
        known[label["case"]] = with_label(known.pop(label["case"], []), new)
    for case, standing in known.items():
        truths = {label.question: true_answer(standing, label.question) for label in standing}
        labels[case] = truths | labels.pop(case, {})
    learned = {question.name for question in plan.learned}
    wanted = {
        case: {name: answer for name, answer in answers.items() if name in learned and answer is not None}
        for case, answers in labels.items()
    }
    return {case: answers for case, answers in wanted.items() if answers}


def _lessons(reader: Reader, topics: Topics) -> Iterator[tuple[str, str, Any]]:
    """The case, the question and the answer of each lesson that stands."""
    lessons = reader.latest(topics["_lessons"]) if reader.existing([topics["_lessons"]]) else {}
    for key, value in lessons.items():
        with suppress(ValueError):  # the workers report a record that is no lesson
            case, question = key.decode().split("/", 1)
            yield case, question, decode_lesson(value).answer


class _Opener:
    """Opens stored cases under the present code, with the aggregates, rows and results that they recorded."""

    def __init__(self, app: CompiledApp) -> None:
        self._app = app
        self._change_from = cache(self._change)
        self.left_out: Counter[str] = Counter()

    def _change(self, manifest: bytes) -> CatalogChange:
        plan = self._app.plan
        before = renamed_manifest(renames_among(plan, [manifest]), parse(manifest))
        return CatalogChange.between(before, parse(self._app.manifest), plan)

    def example(self, trace: Trace, labels: dict[str, Any]) -> Example | None:
        plan, pipeline = self._app.plan, self._app.pipeline
        if (status := verify(trace, []).status) != "ok":
            self.left_out[f"their case is {status}"] += len(labels)
            return None
        entries = Rerun(pipeline, RecordedModels(None), trace).entries
        change = self._change_from(manifest_of(trace, entries[0]))
        try:
            case = reopen(pipeline, trace.case, entries, stored_as=change.stored_as)
        except InvalidEvent:
            self.left_out["the app no longer reads their event"] += len(labels)
            return None
        answers = {}
        for name, label in labels.items():
            question = plan.by_name[name]
            stale = (change.outdated & plan.model_dependencies(question) & plan.recorded) - {question.rule.name}
            if stale:
                self.left_out[f"their case did not record {min(stale)} as it is declared now"] += 1
                continue
            try:
                answers[name] = question.type.read(label)
            except ValueError:
                self.left_out["their answer is no longer one"] += 1
        return Example(case, answers)
