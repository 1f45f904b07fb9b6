"""The models of an app's learned questions and extracted facts, and the lessons that carry over from fit to fit."""

import logging
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from vouchline.processors.cases.case import Case
from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.learning.borrowed_lessons import Loan, QuestionLessons
from vouchline.processors.learning.earlier_forms import with_earlier_forms
from vouchline.processors.learning.question_model import QuestionModel, task_of
from vouchline.processors.protocols.decider import BORROWED, NOT_FITTED, Lesson, fingerprint_of, warm
from vouchline.processors.protocols.proposals import ProposalRecord
from vouchline.processors.quoting.extracted_fact import Extraction
from vouchline.processors.state.store import KeyValueStore
from vouchline.schemas.errors import CatalogError, VouchlineError
from vouchline.schemas.values import parse

if TYPE_CHECKING:
    from vouchline.processors.learning.ring import Ring

MAX_LESSONS = 20_000
"""How many lessons are kept. Beyond that, the oldest is forgotten."""

log = logging.getLogger("vouchline")


def version_of(artifact: bytes) -> str:
    """The version of a model file, which is a hash of its bytes."""
    return sha256(artifact).hexdigest()[:32]


def question_digest(plan: Plan, manifest: bytes, question: PlannedQuestion) -> str:
    """A digest of everything that a question's fit depends on. If any of it changes, the fit no longer applies."""
    learning, task, parts = question.learning, task_of(question), parse(manifest)["parts"]
    code: list[object] = [
        parts[name]["fingerprint"] for name in sorted(plan.model_dependencies(question) & parts.keys())
    ]
    # The certified error is what the checks on the answer let through, after so many rounds.
    if question.on_answer:
        code += [(check.name, check.answer) for check in question.on_answer.checks]
    if learning.promise and learning.slow:
        code.append(learning.rounds)
    if learning.slow:
        code += sorted(question.mask.names)
    if task.kind.settings or task.source:
        code += [repr(task.kind.settings), task.source, question.needs_evidence]
    deciders = [decider.fingerprint if decider else None for decider in (learning.using, learning.slow)]
    asked = task.options, task.inputs, task.about, list(map(task.meaning, task.options))
    return fingerprint_of("question", asked, learning.promise, learning.per, deciders, code)


def extraction_digest(extraction: Extraction) -> str:
    """As `question_digest`, for an extracted fact."""
    return fingerprint_of("fact", extraction.chain.fingerprint, repr(extraction.chain.wanted.type))


def fit_of(plan: Plan, document: dict[str, Any], question: str) -> dict[str, Any]:
    """What a model file holds for a question, under any of its names. It is empty if there is nothing."""
    fits = document["questions"]
    return next((fits[name] for name in (question, *plan.renames.questions.get(question, ())) if name in fits), {})


class ModelRegistry:
    """The models that one process uses for an app. They are untrained until `load` is called."""

    def __init__(self, plan: Plan, manifest: bytes) -> None:
        self._plan = plan
        self._manifest = manifest
        self.renames = plan.renames
        self.version: str | None = None
        """That of the model file that was loaded last."""
        self.unsuited: list[str] = []
        """A line for each question or fact that this file was not fitted for."""
        self.of = {question.name: QuestionModel(question, None, unfit=NOT_FITTED.detail) for question in plan.learned}
        """By question."""
        self.chains = {name: extraction.chain for name, extraction in plan.extractions.items()}
        """By extracted fact."""
        self.lessons = {name: QuestionLessons(partial(self._teach_model, name)) for name in self.of}
        """By question."""
        self._taught: dict[tuple[str, str], None] = {}
        """The question and the case of each lesson from a label, oldest first."""
        self._rings: dict[bytes, Ring] = {}

    def load(self, artifact: bytes) -> None:
        """Take up the models in a model file, and teach them the lessons so far.

        A question that the file does not suit keeps any fitted model that it has, as it must in a rolling deploy.
        """
        from vouchline.schemas.artifacts import read_artifact  # only an app that learns pays for numpy

        self.unsuited = []
        self.drop_rings()
        document = read_artifact(artifact)
        self.version = version_of(artifact)
        for extraction in self._plan.trainable:
            self._load_extractors(extraction, document.get("facts", {}).get(extraction.name, {}))
        secret = sha256(b"audit" + artifact).digest()
        for question in self._plan.learned:
            fitted = fit_of(self._plan, document, question.name)
            if fitted or question.learning.promise:
                self._load_question(question, fitted, secret)

    def _load_extractors(self, extraction: Extraction, fitted: dict[str, Any]) -> None:
        if fitted.get("declared") == extraction_digest(extraction):
            self.chains[extraction.name] = extraction.chain.restore(None, fitted)
        else:
            self.unsuited.append(f"{extraction.name}: it was fitted for another type or other extractors")

    def _load_question(self, question: PlannedQuestion, fitted: dict[str, Any], secret: bytes) -> None:
        try:
            for form in with_earlier_forms(question):
                if fitted.get("declared") == question_digest(self._plan, self._manifest, form):
                    break
            else:
                raise CatalogError("it was fitted for other inputs, options, deciders or another promise")
            if form is not question:
                log.warning("%s: the model in use was fitted before Tuned or Debiased, and runs without", form.name)
            model = QuestionModel(form, fitted | {"version": self.version}, secret)
        except CatalogError as error:
            self.unsuited.append(f"{question.name}: {error}")
            if not self.of[question.name].unfit:
                return
            model = QuestionModel(question, None, unfit=f"{error}; run `vouchline fit`")
        with (lessons := self.lessons[question.name]).lock:
            for name, lesson in lessons.by_name().items():
                _teach(model, name, lesson)
            self.of[question.name] = model

    def propose(self, question: str, cases: Sequence[Case]) -> list[ProposalRecord]:
        """System 1's proposal for each case, with a risk that allows for the borrowed lessons which it rests on."""
        model, lessons = self.of[question], self.lessons[question]
        with lessons.lock:
            if not lessons.in_force:
                return model.propose(cases)
            others = [case for case in cases if case.id not in lessons.in_force]
            records = dict(zip(others, model.propose(others) if others else (), strict=True))
            for case in cases:
                if case not in records:
                    with lessons.hiding(case.id):
                        (records[case],) = model.propose([case])
                if "risk" in records[case]:
                    lessons.allow_for(records[case])
        return [records[case] for case in cases]

    def ring(self, state: KeyValueStore, key: bytes) -> "Ring":
        """The ring of recent inputs that the state has under this key. It is read only if the copy here differs."""
        from vouchline.processors.learning.ring import Ring

        ring = self._rings.get(key)
        if ring is None or not ring.is_copy_of(state):
            ring = self._rings[key] = Ring(state, key)
        return ring

    def drop_rings(self) -> None:
        """Drop the copies in memory."""
        self._rings = {}

    def warm(self, slow: bool) -> None:
        """Load what System 1 needs, or what the `slow` path needs, so that a missing model shows at start-up."""
        if not slow:
            warm(*self.chains.values())
        for model in self.of.values():
            decider = model.slow if slow else model.using
            if decider and decider.fingerprint:  # reading it fetches the model's files
                warm(decider)

    def teach(self, question: str, case: str, lesson: Lesson | None) -> None:
        """Give a question's model the lesson of one case, in place of any earlier one. None takes that back.

        If the question's name ends in `BORROWED`, the lesson is a stored `Loan`. Raises ValueError if it is not.
        """
        is_borrowed, question = question.endswith(BORROWED), self.renames.question(question.removesuffix(BORROWED))
        if lesson and self.renames.options:
            lesson = lesson._replace(answer=self.renames.answer(question, lesson.answer))
        if question in self.of and is_borrowed:
            self.lessons[question].set_loan(case, Loan.from_stored(lesson) if lesson else None)
        elif question in self.of:
            self._taught.pop((question, case), None)
            if lesson:
                self._taught[question, case] = None
            self.lessons[question].set_own(case, lesson)
            if len(self._taught) > MAX_LESSONS:
                oldest_question, oldest_case = next(iter(self._taught))
                self.teach(oldest_question, oldest_case, None)

    def _teach_model(self, question: str, name: str, lesson: Lesson | None) -> None:
        _teach(self.of[question], name, lesson)


def suited(plan: Plan, manifest: bytes, artifact: bytes, name: object) -> bytes:
    """Return the model file if it suits the app, and otherwise raise VouchlineError, calling it `name`.

    This also fetches any model that it needs from a hub.
    """
    models = ModelRegistry(plan, manifest)
    try:
        models.load(artifact)
    except VouchlineError as error:
        raise type(error)(f"cannot use {name}: {error}") from None
    if models.unsuited:
        raise VouchlineError(f"{name} does not suit the question {models.unsuited[0]}; run `vouchline fit`")
    return artifact


def _teach(model: QuestionModel, case: str, lesson: Lesson | None) -> None:
    try:
        model.teach(case, lesson)
    except Exception as error:  # every worker meets every lesson, so one must not stop them
        log.debug("the label of %s teaches nothing: %r", case, error)
