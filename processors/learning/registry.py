"""The models of an app's learned questions, and the lessons that outlast each fit."""

import logging
from hashlib import sha256

from vouchline.processors.catalog.plan import Plan, PlannedQuestion
from vouchline.processors.learning.question_model import QuestionModel, task_of
from vouchline.processors.protocols.decider import NOT_FITTED, Lesson, fingerprint_of, warm
from vouchline.processors.quoting.extracted_fact import Extraction
from vouchline.schemas.errors import CatalogError, VouchlineError
from vouchline.schemas.values import parse

MAX_LESSONS = 20_000
"""The oldest makes room for a further one."""

log = logging.getLogger("vouchline")


def version_of(artifact: bytes) -> str:
    return sha256(artifact).hexdigest()[:32]


def declared(plan: Plan, manifest: bytes, question: PlannedQuestion) -> str:
    """A digest of all that a fit rests on. If any of it changes, the calibration is void."""
    learning, task, parts = question.learning, task_of(question), parse(manifest)["parts"]
    names, judging = plan.model_dependencies(question), question.on_answer
    code: list[object] = [parts[name]["fingerprint"] for name in sorted(names & parts.keys())]
    # The certified error is what the checks on the answer let through, after so many rounds.
    code += [(check.name, check.answer) for check in judging.checks] if judging else []
    code += [learning.rounds] if learning.promise and learning.slow else []
    code += sorted(question.mask.names) if learning.slow else []
    deciders = [decider and decider.fingerprint for decider in (learning.using, learning.slow)]
    code += [repr(task.kind.settings), task.source, question.needs_evidence] * bool(task.kind.settings or task.source)
    asked = task.options, task.inputs, task.about, list(map(task.meaning, task.options))
    return fingerprint_of("question", asked, learning.promise, learning.per, deciders, code)


def declared_of(extraction: Extraction) -> str:
    return fingerprint_of("fact", extraction.chain.fingerprint, repr(extraction.chain.wanted.type))


class ModelRegistry:
    def __init__(self, plan: Plan, manifest: bytes) -> None:
        self._plan, self._manifest = plan, manifest
        self.version: str | None = None
        self.unsuited: list[str] = []
        self.of = {question.name: QuestionModel(question, None, unfit=NOT_FITTED.detail) for question in plan.learned}
        self.chains = {name: extraction.chain for name, extraction in plan.extractions.items()}
        self._lessons: dict[tuple[str, str], Lesson] = {}

    def load(self, artifact: bytes) -> None:
        """A question that the artifact does not suit keeps a fitted model that it has, as during a rolling deploy."""
        self.unsuited = []
        from vouchline.schemas.artifacts import read_artifact  # only an app that learns pays for numpy

        document, self.version = read_artifact(artifact), version_of(artifact)
        questions = document["questions"]
        for extraction in self._plan.trainable:
            fitted = document.get("facts", {}).get(extraction.name, {})
            if fitted.get("declared") == declared_of(extraction):
                self.chains[extraction.name] = extraction.chain.restore(None, fitted)
            else:
                self.unsuited.append(f"{extraction.name}: it was fitted for another type or other extractors")
        secret = sha256(b"audit" + artifact).digest()
        for question in self._plan.learned:
            if not (fitted := questions.get(question.name, {})) and not question.learning.promise:
                continue
            try:
                if fitted.get("declared") != declared(self._plan, self._manifest, question):
                    raise CatalogError("it was fitted for other inputs, options, deciders or another promise")
                model = QuestionModel(question, fitted | {"version": self.version}, secret)
            except CatalogError as error:
                self.unsuited.append(f"{question.name}: {error}")
                if not self.of[question.name].unfit:
                    continue
                model = QuestionModel(question, None, unfit=f"{error}; run `vouchline fit`")
            for (taught, case), lesson in self._lessons.items():
                if taught == question.name:
                    _teach(model, case, lesson)
            self.of[question.name] = model

    def warm(self, slow: bool) -> None:
        """Load what System 1, or the slow path, will need. A missing model shows here, and not at an event."""
        if not slow:
            warm(*self.chains.values())
        for model in self.of.values():
            decider = model.slow if slow else model.using
            if decider and decider.fingerprint:  # reading it fetches the model's files
                warm(decider)

    def teach(self, question: str, case: str, lesson: Lesson | None) -> None:
        if question in self.of:
            self._lessons.pop((question, case), None)
            if lesson:
                self._lessons[question, case] = lesson
            _teach(self.of[question], case, lesson)
            if len(self._lessons) > MAX_LESSONS:
                self.teach(*next(iter(self._lessons)), None)


def suited(plan: Plan, manifest: bytes, artifact: bytes, name: object) -> bytes:
    """The artifact, if the app can use it as it is now. That also fetches any model that it needs from a hub."""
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
