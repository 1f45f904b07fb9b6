"""The planner: checks a whole app once, and orders the steps that its questions need."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from types import GenericAlias
from typing import Any

from pydantic import BaseModel

from vouchline.processors.app.questions import HardCheck, Question
from vouchline.processors.catalog import access_rules
from vouchline.processors.catalog.learning import Learning
from vouchline.processors.catalog.model_inputs import kind_of, row_maker
from vouchline.processors.catalog.parts import History, Part
from vouchline.processors.catalog.quotas import Quota
from vouchline.processors.catalog.result_types import fallback_type, require_answers, result_type
from vouchline.processors.catalog.steps import Step, wire
from vouchline.processors.introspection.type_hints import Fit, fit
from vouchline.processors.protocols.decider import InputKind
from vouchline.processors.quoting.extracted_fact import Extraction
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.masks import Mask

Layer = tuple[list[Step], list[Step]]
"""Steps to call in order, then steps that may wait and can all run at once."""


@dataclass(frozen=True, slots=True)
class PlannedQuestion:
    name: str
    type: AnswerType
    severity: list[Any]
    checks: tuple[HardCheck, ...]
    costly: tuple[HardCheck, ...]
    """The checks that rest on a slow or recorded part."""
    rule: Step
    off_limits: tuple[str, ...]
    hint: Any
    learns: Learning | None
    inputs: Mapping[str, InputKind] = field(default_factory=dict)
    on_answer: "PlannedQuestion | None" = None
    """The question with the checks that read its answer, in place of the others."""
    extra_inputs: tuple[str, ...] = ()
    """What else those checks, its constraints and its limit read."""
    quotas: tuple[Quota, ...] = ()
    searches: bool = False
    mask: Mask = field(default_factory=Mask)
    source: str | None = None
    """The text that its quotes are of."""
    needs_evidence: bool = False
    evidence_exempt: tuple[Any, ...] = ()
    """The answers that need none all the same."""
    quoted: tuple[str, ...] = ()
    """The extracted facts that it rests on."""
    cites: bool = False

    @property
    def learning(self) -> Learning:
        assert self.learns
        return self.learns

    @property
    def all_checks(self) -> tuple[HardCheck, ...]:
        return self.checks + (self.on_answer.checks if self.on_answer else ())

    @property
    def check_parts(self) -> list[str]:
        return [name for check in self.checks for name in (check.name, check.otherwise) if name]

    @property
    def parts(self) -> list[str]:
        return [*self.check_parts, *(self.on_answer.check_parts if self.on_answer else ()), self.rule.name]

    def typed(self, value: Any) -> Any:
        """A wire value as a check takes it."""
        return self.type.typed_for_checks(value)


class Plan:
    def __init__(
        self,
        model: type[BaseModel],
        parts: Mapping[str, Part],
        histories: Sequence[History],
        questions: Collection[Question],
        sensitive: Collection[str] = (),
        extractions: Mapping[str, Extraction] = {},
    ) -> None:
        self.fields = {name: field.annotation for name, field in model.model_fields.items()}
        hints = self.fields | {name: result_type(part) for name, part in parts.items()}
        hints |= {history.name: GenericAlias(list, self.fields[history.of]) for history in histories}
        for part in parts.values():
            hints |= {fallback.name: fallback_type(fallback, part, hints) for fallback in part.fallbacks}
        self._hints, self.answers = hints, {q.name: q._hint for q in questions if q.name not in hints}
        self.steps = {name: wire(part, hints | self.answers) for name, part in parts.items()}
        self._inputs = {name: (*step.reads, *step.fallbacks) for name, step in self.steps.items()}
        self._inputs |= {history.name: (history.of,) for history in histories}
        self.rank = self._sort()
        self.mask = self._mask(
            {*sensitive, *(x.reading for x in extractions.values() if {x.name, x.chain.source} & {*sensitive})},
            histories,
        )
        self.extractions = {name: self._with_reader(extraction) for name, extraction in extractions.items()}

        agreements = [step for step in self.steps.values() if step.part.kind == "constraint"]
        self.questions = [self._question(question, agreements) for question in questions]
        self.constraints = {step.name: self._constrained(step) for step in agreements}
        if not self.questions:
            raise CatalogError("the app has no question; declare one with app.question(name, type)")
        self.types = {question.name: question.type for question in self.questions}
        self.learned = [question for question in self.questions if question.learns]
        self.slow = any(question.learning.slow for question in self.learned)
        self.limited = [question for question in self.questions if question.quotas]
        self.needs_single_partition = bool(self.learned or self.limited)
        self.needs = {
            question.name: self._reach([*question.parts, *question.extra_inputs]) for question in self.questions
        }
        for question in self.questions:
            access_rules.respect_off_limits(self, question)
            access_rules.keep_answers_apart(self, question)

        for name, constrained in self.constraints.items():
            for question in constrained:
                self.needs[question.name][name] = None
        for question in self.learned:  # only a model's answer is mended; any other is at most withdrawn
            access_rules.respect_off_limits_when_mended(self, question)
        needed = set().union(*self.needs.values())
        self.extractions = {name: extraction for name, extraction in self.extractions.items() if name in needed}
        self.trainable = [extraction for extraction in self.extractions.values() if extraction.chain.trains]
        self.has_models = bool(self.learned or not all(one.chain.pure for one in self.extractions.values()))
        self.uses_knowledge = any(self.steps[name].part.kind == "lookup" for name in needed & self.steps.keys())
        self.citing = [question for question in self.questions if question.cites]
        self.quotes = bool(self.citing or self.extractions)
        self.histories = [history for history in histories if history.name in needed]
        self.timeouts = sum(step.part.timeout or 0 for step in self.steps.values() if step.name in needed)
        self.cheap_checks = tuple(c.name for q in self.questions for c in q.checks if c not in q.costly)
        self.any_costly = any(question.costly for question in self.questions)
        self.recorded = {name for name, part in parts.items() if part.recorded}
        self.layers = lru_cache(maxsize=1024)(self._layers)

    def _sort(self) -> dict[str, int]:
        try:
            return {name: rank for rank, name in enumerate(TopologicalSorter(self._inputs).static_order())}
        except CycleError as error:
            raise CatalogError("the parts form a cycle: " + " reads ".join(reversed(error.args[1]))) from None

    def _mask(self, sensitive: Collection[str], histories: Sequence[History]) -> Mask:
        if unknown := set(sensitive) - self._hints.keys():
            raise CatalogError(f"sensitive= names {min(unknown)}, which is no field and no fact")
        names = {*sensitive, *(history.name for history in histories if history.of in sensitive)}
        return Mask(
            {*names, *(one for name in names & self.steps.keys() for one in self.steps[name].fallbacks)}, self._inputs
        )

    def _with_reader(self, extraction: Extraction) -> Extraction:
        step, source = self.steps[extraction.reading], extraction.chain.source
        if extraction.chain.remote and source in self.mask.names:
            raise CatalogError(
                f"{source} is sensitive, so the extractor of {extraction.name} may not send it to a service"
            )
        self.steps[step.name] = replace(
            step,
            arguments=lambda facts: (facts[source], facts),
            guarded=True,
            call=lambda _, facts: extraction.read(facts, self.mask),
        )
        return extraction

    def dependencies(self, targets: Iterable[str]) -> Collection[str]:
        return self._reach(targets).keys()

    def _reach(self, targets: Iterable[str], fallbacks: bool = True) -> dict[str, str | None]:
        """Every name that `targets` rest on, each with one part that reads it."""
        reached: dict[str, str | None] = dict.fromkeys(targets)
        for name in (queue := list(reached)):
            if name in self.steps:
                for read in self._inputs[name] if fallbacks else self.steps[name].reads:
                    if read not in reached:
                        reached[read] = name
                        queue.append(read)
        return reached

    def _constrained(self, step: Step) -> list[PlannedQuestion]:
        if step.is_slow_or_recorded:
            raise CatalogError(f"{step.part} reads answers, so it cannot be async")
        if not (
            asked := [question for question in self.questions if question.name in self.answers.keys() & step.reads]
        ):
            raise CatalogError(f"{step.part} reads no answer; name a question as its parameter")
        return asked

    def _question(self, question: Question, agreements: Sequence[Step]) -> PlannedQuestion:
        if question._rule is None:
            raise CatalogError(f"the question {question.name} has no rule; declare one with @{question.name}.rule")
        answering = [question._rule.name, *(check.otherwise for check in question._checks if check.otherwise)]
        for name in answering[question._searches :]:
            require_answers(self.steps[name].part, question)
        later = tuple(c for c in question._checks if question.name in self.answers.keys() & self.steps[c.name].reads)
        checks = tuple(check for check in question._checks if check not in later)
        planned = PlannedQuestion(
            question.name,
            question._type,
            question._severity,
            checks,
            tuple(check for check in checks if self._is_costly(check.name)),
            self.steps[question._rule.name],
            question._off_limits,
            question._hint,
            question._learning,
            quotas=question._quotas,
            searches=question._searches,
            mask=self.mask,
            source=question._source,
            needs_evidence=question._needs_evidence,
            evidence_exempt=question._unproved,
        )
        extra_inputs = [read for step in agreements if question.name in step.reads for read in step.reads]
        for read in (read for quota in question._quotas for read in quota.reads):
            if read not in self._hints:
                raise CatalogError(f"the limit of {question.name} names {read}, which is no field and no fact")
            extra_inputs.append(read)
        if source := question._source:
            if source not in self._hints or fit(self._hints[source], str | None) is Fit.NO:
                raise CatalogError(f"the question {question.name} cites {source}, which is no field or fact of text")
            extra_inputs.append(source)
        elif question._type.is_quote:
            raise CatalogError(f"the question {question.name} is answered by a quote; name its text with .cites(...)")
        behind = self.dependencies([*planned.check_parts, planned.rule.name])
        planned = replace(planned, quoted=tuple(name for name in self.extractions if name in behind))
        planned = replace(planned, cites=bool(source or planned.quoted or planned.needs_evidence))
        if planned.learns:
            planned = self._with_model(planned)
        if later:
            on_answer = replace(planned, checks=later)
            extra_inputs += [read for name in on_answer.check_parts for read in self.steps[name].reads]
            planned = replace(planned, on_answer=on_answer)
        return replace(
            planned, extra_inputs=tuple(read for read in dict.fromkeys(extra_inputs) if read not in self.answers)
        )

    def _with_model(self, question: PlannedQuestion) -> PlannedQuestion:
        if question.name in self._hints:
            raise CatalogError(f"the learned question {question.name} has the name of a field or fact")
        if question.learning.per in self.mask.names:
            raise CatalogError(f"per= of {question.name} names {question.learning.per}, and a group's name is public")
        as_they_are = question.type.is_solved
        for name in question.learning.reads:
            if self._hints.get(name) is Any and not as_they_are:
                raise CatalogError(f"{question.rule.part} reads {name}, which needs a type hint to say what it is")
        inputs: dict[str, InputKind] = {
            name: "category" if as_they_are else kind_of(self._hints.get(name)) for name in question.learning.reads
        }
        rule = self.steps[question.rule.name] = replace(question.rule, call=row_maker(inputs))
        return replace(question, rule=rule, inputs=inputs)

    def model_dependencies(self, question: PlannedQuestion) -> set[str]:
        """All that the question's rule or model rests on, and the checks on its answer."""
        return set(self._reach([*question.rule.reads, *(question.on_answer.check_parts if question.on_answer else ())]))

    def _is_costly(self, name: str) -> bool:
        steps = (self.steps[read] for read in self._reach([name]) if read in self.steps)
        return any(step.is_slow_or_recorded and step.part.kind not in ("history", "lookup") for step in steps)

    def _layers(self, targets: tuple[str, ...]) -> list[Layer]:
        names = sorted(self._reach(targets, fallbacks=False).keys() & self.steps, key=self.rank.__getitem__)
        layers: list[Layer] = []
        ready: dict[str, int] = {}
        for step in map(self.steps.__getitem__, names):
            depth = max((ready.get(read, 0) for read in step.reads), default=0)
            if depth == len(layers):
                layers.append(([], []))
            layers[depth][step.is_slow_or_recorded].append(step)
            ready[step.name] = depth + step.is_slow_or_recorded
        return layers
