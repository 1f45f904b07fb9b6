"""`Question`: how the user declares a question's rule or model, its hard checks and its limits."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from vouchline.processors.app.catalog_builder import CatalogBuilder, with_named
from vouchline.processors.app.decorators import Function, decorator
from vouchline.processors.app.question_models import (
    default_model,
    extractors_as_decider,
    in_their_places,
    model_stand_in,
)
from vouchline.processors.catalog.declared_files import Files
from vouchline.processors.catalog.learning import Budget, Learning, joint_promise_of
from vouchline.processors.catalog.quotas import Quota
from vouchline.processors.catalog.renames import Was, former_names
from vouchline.processors.catalog.specs import HardCheck, QuestionSpec
from vouchline.processors.catalog.timing import Deadline, ReviewTerms, milliseconds
from vouchline.processors.decision_tables.parts import declared_table
from vouchline.schemas.answers import AnswerType, answer_type
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quote_values import require_locale
from vouchline.schemas.quotes import NOT_STATED
from vouchline.schemas.stable_names import stable_name

if TYPE_CHECKING:
    from vouchline.processors.llm.decider import LLM

MAX_CANDIDATES = 1000


def declare_question(
    catalog: CatalogBuilder,
    name: str,
    hint: Any,
    severity: Sequence[Any] = (),
    off_limits: Iterable[str] = (),
    was: Was = (),
) -> "Question":
    """Add a question with no rule yet. The arguments are those of `App.question`."""
    try:
        kind = answer_type(hint)
    except ValueError as error:
        raise CatalogError(f"the question {name} cannot be of type {hint!r}: {error}") from None
    catalog.put_question(
        QuestionSpec(
            name=name,
            hint=hint,
            type=kind,
            severity=tuple(_admit(kind, answer, f"severity, in the question {name}") for answer in severity),
            off_limits=tuple(sorted(_names(off_limits))),
            was=former_names(was, f"the question {name}"),
        )
    )
    return Question(catalog, name)


@stable_name("Question")
class Question:
    """One question of an app, as `App.question` returns it.

    Give it exactly one way to propose an answer: `rule`, `decision_table`, `search`, `learn` or `solve`. Add any number
    of hard checks with `require`, and of limits with `limit`.

    Attributes:
        name: The key of its answer in each decision.
    """

    def __init__(self, catalog: CatalogBuilder, name: str) -> None:
        self.name = name
        self._catalog = catalog

    @property
    def _spec(self) -> QuestionSpec:
        return self._catalog.questions[self.name]

    def _update(self, **changes: Any) -> None:
        self._catalog.put_question(replace(self._spec, **changes))

    def option(self, answer: Any, *, was: str | Sequence[str]) -> Self:
        """Say what one of its options used to be called. See docs/guides/keep-state.md.

        Args:
            answer: The option. It must be text.
            was: Its former name, or all of them with the oldest first. Keep it for as long as the app lives.

        Returns:
            This question.

        Raises:
            CatalogError: The question has no such option, or it is no text.
        """
        spec, where = self._spec, f"option() of the question {self.name}"
        option = _admit(spec.type.item_type or spec.type, answer, where)
        if type(option) is not str or option not in spec.type.options:
            raise CatalogError(f"{where} renames one of its listed options that is text, not {answer!r}")
        if formers := former_names(was, f"the option {option}"):
            self._update(options_were={**spec.options_were, option: formers})
        return self

    @overload
    def rule(self, function: Function, /) -> Function: ...
    @overload
    def rule(self, /, *, timeout: float | None = None, files: Files = ()) -> Callable[[Function], Function]: ...
    def rule(self, function: Any = None, /, *, timeout: float | None = None, files: Files = ()) -> Any:
        """Declare the function that proposes the answer. Use it as a decorator, with or without arguments.

        Args:
            function: Its parameters name the fields, facts and other questions that it reads. It returns an answer,
                a `Cited` answer, or None to abstain.
            timeout: The seconds that it may take.
            files: As for `App.fact`.

        Returns:
            The function unchanged, or a decorator if none was given.

        Raises:
            CatalogError: The question has a rule or a model already.
        """

        def register(function: Callable[..., Any]) -> None:
            cells, second = self._catalog.cells, getattr(function, "__name__", function)
            if not cells.is_again((self.name, "rule", str(second))) and self._spec.rule:
                first = self._catalog.parts[self._spec.rule].label
                raise CatalogError(f"the question {self.name} has two rules: {first} and {second}{cells.advice}")
            part = self._catalog.declare("rule", function, name=f"{self.name}.rule", timeout=timeout, files=files)
            self._update(rule=part.name)

        return decorator(function, register)

    def decision_table(
        self, file: str | os.PathLike[str], *, sheet: str | None = None, hit_policy: Literal["any", "first"] = "any"
    ) -> Self:
        """Have a spreadsheet propose the answer, in place of a rule. See docs/guides/use-a-decision-table.md.

        Its header names fields and facts, and this question for the answers. Its cells are DMN's unary tests, such as
        `< 100`, `[100..500)` and `-`. Where no row matches, a person decides.

        Args:
            file: A CSV or .xlsx file, relative to the file that makes the app. It is read at once.
            sheet: The workbook's sheet. By default it is the one that has this question's column.
            hit_policy: With "any", rows that match must give the same answer, or a person decides. With "first",
                the highest row that matches answers.

        Returns:
            This question.

        Raises:
            CatalogError: The file cannot be read, or the question has a rule or a model already. A bad cell shows
                when the app is first used, with its row and column.
        """
        self.rule(declared_table(self._spec, self._catalog.folder, Path(file), sheet, hit_policy))
        return self

    def search(self, function: Function, /) -> Function:
        """Declare, in place of a rule, a function that lists candidates. Use it as a decorator.

        The answer is the first candidate that passes the hard checks on the answer. If none of the first 1,000
        does, a person decides.

        Args:
            function: Reads fields and facts as a rule does, and returns or yields answers, the best first.

        Returns:
            The function unchanged.

        Raises:
            CatalogError: The question has a rule or a model already.
        """

        @wraps(function)
        def listed(*facts: Any, **named: Any) -> list[Any]:
            return list(islice(function(*facts, **named), MAX_CANDIDATES))

        self.rule(listed)
        self._update(searches=True)
        return function

    @overload
    def require(self, function: Function, /) -> Function: ...
    @overload
    def require(
        self, /, *, otherwise: Any = None, timeout: float | None = None, files: Files = ()
    ) -> Callable[[Function], Function]: ...
    def require(
        self, function: Any = None, /, *, otherwise: Any = None, timeout: float | None = None, files: Files = ()
    ) -> Any:
        """Declare a hard check, which no rule or model can override. Use it as a decorator, with or without arguments.

        A check that raises, lacks an input or returns no bool never lets an answer through.

        Args:
            function: Returns a bool. Its parameters name fields and facts, or this question, to check the proposed
                answer. It may raise `Refuse` to fail with a reason of its own.
            otherwise: The answer when the check fails, or a function of facts that returns it. By default a person
                decides.
            timeout: The seconds that it may take. A check on the answer can have none.
            files: As for `App.fact`.

        Returns:
            The function unchanged, or a decorator if none was given.

        Raises:
            CatalogError: `otherwise` is no answer that can be forced, or the function's name is taken.
        """

        def register(function: Callable[..., Any]) -> None:
            kind = self._spec.type
            if otherwise not in (None, NOT_STATED) and kind.is_object:
                raise CatalogError(f"a hard check of {self.name} can force no {kind.name}; leave out otherwise=")
            answer = None
            if otherwise is not None and not callable(otherwise):
                where = f"otherwise= of {getattr(function, '__name__', function)}, in the question {self.name}"
                answer = _admit(kind, otherwise, where)
            name = self._catalog.declare("hard check", function, timeout=timeout, files=files).name
            is_again = self._catalog.cells.is_again((self.name, "require", name))
            if not is_again and any(check.name == name for check in self._spec.checks):
                raise CatalogError(f"the question {self.name} requires {name} twice")
            chooser = None
            if callable(otherwise):
                chooser = self._catalog.declare("otherwise", otherwise, name=f"{self.name}.{name}.otherwise").name
            self._update(checks=tuple(with_named(self._spec.checks, HardCheck(name, answer, chooser))))

        return decorator(function, register)

    def limit(
        self,
        answer: Any,
        *,
        to: int | str,
        per: str | Sequence[str] = (),
        within: timedelta | None = None,
        otherwise: Any = None,
        wait: timedelta = timedelta(0),
        uses: str | None = None,
        worth: str | None = None,
        because: str = "",
    ) -> Self:
        """Limit how often an answer is given, across events. See docs/guides/constrain-answers.md.

        Args:
            answer: The answer to count. All limits of one question must count the same one.
            to: The capacity: a whole number, or the name of a fact.
            per: Fields or facts. Each value of each has its own count, and None is not counted.
            within: The length of the tumbling windows of event time in which it counts. By default it never resets.
            otherwise: The answer of a case that finds no capacity left. By default a person decides.
            wait: How long to gather competing cases before choosing among them, up to a minute.
            uses: A fact that says how much capacity a case takes, as a whole number. By default it takes 1.
            worth: A fact that ranks competing cases. By default their confidence does.
            because: The reason that a refused case gets.

        Returns:
            This question.

        Raises:
            CatalogError: An argument is out of range, or the question has such a limit already.
        """
        spec = self._spec
        try:
            forced = None if otherwise is None else spec.type.admit(otherwise)
            quota = Quota(spec.type.admit(answer), to, _names(per), within, forced, wait, uses, worth, because)
            if not all(map(quota.can_stand_beside, spec.quotas)):
                raise ValueError("it has a limit already; a further one must count the same answer in another way")
        except (ValueError, TypeError) as error:
            advice = self._catalog.cells.advice if spec.quotas else ""
            raise CatalogError(f"the question {self.name} cannot be limited so: {error}{advice}") from None
        self._update(quotas=(*spec.quotas, quota))
        return self

    def review(
        self, *, priority: str | float | None = None, within: timedelta | None = None, otherwise: Any = None
    ) -> Self:
        """Say how this question is put to a person. See docs/guides/answer-on-time.md.

        Args:
            priority: A number, or a field or fact that holds one. Reviewers get the highest first.
            within: How long after it is opened a review is due. From then on it counts as overdue.
            otherwise: The answer if nobody has ruled by then. It is not given against a hard check.

        Returns:
            This question.

        Raises:
            CatalogError: An argument is out of range, there is a default with no `within`, or it was called before.
        """
        where = f"review() of the question {self.name}"
        if not self._catalog.cells.is_again(where) and self._spec.review:
            raise CatalogError(f"{where} is declared twice")
        if not (
            priority is None
            or isinstance(priority, str)
            or (type(priority) in (int, float) and math.isfinite(priority))
        ):
            raise CatalogError(f"priority= in {where} must be a number, or name a field or fact, not {priority!r}")
        if otherwise is not None and within is None:
            raise CatalogError(f"otherwise= in {where} needs within=, to say when it is given")
        due_after = None if within is None else milliseconds(within, f"within= in {where}")
        default = None if otherwise is None else self._default(otherwise, where)
        self._update(review=ReviewTerms(priority, due_after, default))
        return self

    def deadline(self, within: timedelta, *, otherwise: Any) -> Self:
        """Give this question an answer in time, whatever it waits for. See docs/guides/answer-on-time.md.

        Args:
            within: How long a case may wait for services, the slow path and people, from when it is taken up.
            otherwise: The answer if there is none by then. It is not given against a hard check.

        Returns:
            This question.

        Raises:
            CatalogError: An argument is out of range, or it was called before.
        """
        where = f"deadline() of the question {self.name}"
        if not self._catalog.cells.is_again(where) and self._spec.deadline:
            raise CatalogError(f"{where} is declared twice")
        self._update(deadline=Deadline(milliseconds(within, f"the time in {where}"), self._default(otherwise, where)))
        return self

    def _default(self, answer: Any, where: str) -> Any:
        kind = self._spec.type
        if kind.is_object and answer is not NOT_STATED:
            raise CatalogError(f"otherwise= in {where} can be no {kind.name}")
        return _admit(kind, answer, f"otherwise= in {where}")

    def cites(
        self, of: str, *, required: bool | Sequence[Any] = False, locale: str = "en", overlap: float | None = None
    ) -> Self:
        """Name the text that this question's quotes are of. See docs/guides/read-documents.md.

        Args:
            of: A field or fact of text.
            required: Whether an answer needs a quote as evidence, or a list of the answers that do. "Not stated"
                never does.
            locale: How the text writes numbers and dates.
            overlap: For a `Quote[str]`, the share of the shorter one's words that an answer and a label must have
                in common to agree. By default they must be equal.

        Returns:
            This question.

        Raises:
            CatalogError: An argument is out of range, or `learn` was called first.
        """
        spec = self._spec
        try:
            require_locale(locale)
            if spec.learning:
                raise ValueError("say so before learn()")
            if overlap is not None and not (spec.type.inner is str and 0 < overlap <= 1):
                raise ValueError("overlap= is a share over 0, for a Quote[str]")
            listed = spec.type.options if isinstance(required, bool) else [*map(spec.type.admit, required)]
        except (ValueError, TypeError) as error:
            raise CatalogError(f"the question {self.name} cannot cite so: {error}") from None
        self._update(
            source=of,
            needs_evidence=bool(required),
            evidence_exempt=tuple(option for option in spec.type.options if option not in listed),
            type=replace(spec.type, locale=locale, overlap=overlap),
        )
        return self

    def learn(
        self,
        reads: Sequence[str],
        *,
        max_error: float | None = None,
        max_risk: float | None = None,
        max_missed: Mapping[Any, float] | None = None,
        weight: str | None = None,
        max_weight: float | None = None,
        min_confidence: float | None = None,
        per: str | None = None,
        using: Any = None,
        slow: Any = None,
        budget: Budget | Sequence[Budget] = (),
        rounds: int = 2,
        audit: float = 0.05,
        adapt: bool = True,
        caution: float = 4,
        about: str = "",
        meanings: Mapping[Any, str] | None = None,
    ) -> Self:
        """Have a model propose the answer, in place of a rule. See docs/guides/let-a-model-answer.md.

        Give one of `max_error`, `max_risk` and `min_confidence`. The first two are promises: the model answers alone
        only where it is sure enough to keep the limit. So is `max_missed`, which may stand alone or beside either.

        Args:
            reads: The fields and facts that the model sees.
            max_error: The largest share of wrong answers among the cases that are answered alone, up to 0.5.
            max_risk: The largest share of wrong answers among all cases, up to 0.5.
            max_missed: By answer, the largest share of the cases that truly have it and get another from a model
                alone, up to 0.5. See docs/guides/protect-rare-classes.md.
            weight: A field or fact, such as an amount. Each promise is then a share of its total, and not of the cases.
            max_weight: A case with a larger `weight`, or with none, goes to a person. By default the fit chooses the
                size that 99% of the examples are within.
            min_confidence: With no promise and no calibration, a proposal stands if it is this sure.
            per: A field or fact. The promise holds for each of its values separately.
            using: The first decider, or for a `Quote` the extractors. By default it is a `Head`, for a `Quote`
                a `Tagger`, and for an `Estimate` a `Regressor`. A remote one runs on the slow path.
            slow: The decider or extractors to ask where `using` is not sure enough. They may be remote.
            budget: What the slow path may spend.
            rounds: How many answers the slow path may give to a case, from 1 to 10. It is told why each was refused.
            audit: The share of answers that a person also gets, so that the error can be measured.
            adapt: Whether to learn from labels, and to watch for inputs unlike those of the fit.
            caution: How many wrong answers an answer to an unfamiliar input counts as, from 1 to 100.
            about: The question in words, for deciders that read them.
            meanings: The options in words, likewise.

        Returns:
            This question.

        Raises:
            CatalogError: An argument is out of range, the question has a rule already, or no decider suits its type.
        """
        spec, reads = self._spec, _names(reads)
        if using is None:
            using = default_model(spec.type)
        try:
            if spec.type.is_quote:
                spec = replace(spec, source=spec.source or next(iter(reads), ""))
                using = extractors_as_decider(using, spec, about)
                slow = extractors_as_decider(slow, spec, about)
            if spec.source and spec.source not in reads:
                raise ValueError(f"it cites {spec.source}, so reads= must name that")
            if not self._catalog.cells.is_again((self.name, "learn")) and spec.rule:
                raise ValueError(f"it has {self._catalog.parts[spec.rule]} already")
            if not spec.type.can_be_learned:
                raise ValueError("a model gives no 'not stated' for a whole form or list; leave out | NotStated")
            if meanings and spec.type.form:
                raise ValueError("say what a form's options mean in the description of their field")
            limits = max_error, max_risk, min_confidence
            learning = Learning(
                reads=tuple(dict.fromkeys(reads)),
                promise=joint_promise_of(spec.type, limits, max_missed, weight, max_weight),
                min_confidence=min_confidence,
                per=per,
                using=using,
                slow=slow,
                budgets=_budgets(budget),
                rounds=rounds,
                audit=audit,
                adapt=adapt,
                caution=caution,
                about=about,
                meanings={
                    (spec.type.item_type or spec.type).admit(one): text for one, text in (meanings or {}).items()
                },
            )
            learning = in_their_places(spec.type, learning)
            stand_in = model_stand_in(self.name, learning, spec.type)
        except (ValueError, TypeError) as error:
            raise CatalogError(f"the question {self.name} cannot be learned so: {error}") from None
        rule = self._catalog.declare("model", stand_in, name=f"{self.name}.rule")
        self._update(source=spec.source, rule=rule.name, learning=learning)
        return self

    def solve(
        self,
        problem: str | None = None,
        *,
        using: "LLM | None" = None,
        program: str | None = None,
        rules: str = "",
        data: Sequence[str] = (),
        decides: str = "assign/2",
        unique: bool | str = False,
        seconds: float = 10,
        rounds: int = 4,
        feedback: Literal["typed", "generic"] = "typed",
        budget: Budget | Sequence[Budget] = (),
    ) -> Self:
        """Have clingo, an answer set solver, answer this `Solution` question. See docs/guides/solve-problems.md.

        Args:
            problem: A field or fact that states the problem in words.
            using: The model that writes a program for `problem`.
            program: A field or fact that holds a clingo program.
            rules: The app's own clingo rules, which every solution must meet.
            data: Fields and facts that each become a predicate of the same name, with `_` for a path's dots.
            decides: The predicate that holds the result, as `name/arity`.
            unique: Whether exactly one solution is expected, or a field or fact that says so.
            seconds: The time for each program.
            rounds: How many programs the model may write.
            feedback: With "generic", the model is told only a failure's message, without its kind or details.
            budget: What the model and the solver may spend.

        Returns:
            This question.

        Raises:
            CatalogError: Its type is not `Solution`, `rules` cannot be parsed, or an argument is out of range.
        """
        from vouchline.processors.solving.solver import Deferring, Solver, own_budget

        try:
            if not self._spec.type.is_solved:
                raise ValueError("its type must be Solution")
            solver = Solver(
                problem=problem,
                program=program,
                rules=rules,
                data=_names(data),
                decides=decides,
                unique=unique,
                seconds=seconds,
                rounds=rounds,
                feedback=feedback,
                chat=using.chat if using else None,
                instructions=using.instructions if using else "",
            )
            budgets = own_budget(solver, _budgets(budget))
        except (ValueError, TypeError, AttributeError) as error:
            raise CatalogError(f"the question {self.name} cannot be solved so: {error}") from None
        # The solver is a slow path, behind a fast model that passes on every case.
        return self.learn(
            solver.reads,
            using=Deferring(),
            slow=solver,
            min_confidence=0,
            audit=0,
            adapt=False,
            rounds=rounds,
            budget=budgets,
        )


def _admit(kind: AnswerType, value: Any, where: str) -> Any:
    try:
        return kind.admit(value)
    except ValueError as error:
        raise CatalogError(f"{where}: {error}") from None


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _budgets(given: Budget | Sequence[Budget]) -> tuple[Budget, ...]:
    return tuple(given) if isinstance(given, Sequence) else (given,)
