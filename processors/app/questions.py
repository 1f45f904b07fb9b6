"""A question: its type, its hard checks, and its rule or its model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import wraps
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, TypeVar, overload

from vouchline.processors.catalog.learning import Budget, Learning
from vouchline.processors.catalog.parts import Kind, Part, made_part
from vouchline.processors.catalog.quotas import Quota
from vouchline.processors.protocols.extractor import Wanted
from vouchline.processors.quoting.extractor_chain import Chain, extractors_of
from vouchline.processors.risk.gate import Promise
from vouchline.schemas.answers import AnswerType, answer_type
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.quote_values import require_locale
from vouchline.schemas.quotes import NOT_STATED
from vouchline.schemas.stable_names import stable_name

if TYPE_CHECKING:
    from vouchline.processors.llm.decider import LLM

MAX_CANDIDATES = 1000

Function = TypeVar("Function", bound=Callable[..., Any])


class Registrar(Protocol):
    """What a question needs of its app."""

    def _declare(
        self, kind: Kind, function: Callable[..., Any], timeout: float | None, name: str | None = None
    ) -> Part: ...

    def _changed(self) -> None: ...


def decorator(function: Function | None, register: Callable[[Function], object]) -> Any:
    """Serves both `@name` and `@name(...)`, and leaves the function as it was."""

    def decorate(function: Function) -> Function:
        register(function)
        return function

    return decorate if function is None else decorate(function)


@dataclass(frozen=True)
class HardCheck:
    name: str
    answer: Any
    """What it forces when it fails, if that is a constant."""
    otherwise: str | None
    """The part that says what it forces, if that is a function."""


@stable_name("Question")
class Question:
    """Made by `App.question`."""

    def __init__(
        self, app: Registrar, name: str, hint: Any, severity: Sequence[Any], off_limits: Iterable[str]
    ) -> None:
        self.name = name
        self._app, self._hint = app, hint
        try:
            self._type = answer_type(hint)
        except ValueError as error:
            raise CatalogError(f"the question {name} cannot be of type {hint!r}: {error}") from None
        self._severity = [self._answer(answer, "severity") for answer in severity]
        self._off_limits = (off_limits,) if isinstance(off_limits, str) else tuple(sorted(off_limits))
        self._checks: list[HardCheck] = []
        self._rule: Part | None = None
        self._learning: Learning | None = None
        self._quotas: tuple[Quota, ...] = ()
        self._searches, self._needs_evidence = False, False
        self._source: str | None = None
        self._unproved: tuple[Any, ...] = ()

    def cites(
        self, of: str, *, required: bool | Sequence[Any] = False, locale: str = "en", overlap: float | None = None
    ) -> Self:
        """Name the text that this question's quotes are of. See docs/guides/read-documents.md.

        Evidence is `required` of every answer but "not stated", or of those listed. A span's text is parsed by
        `locale`, and agrees with a label if their values are equal, or share `overlap` of the shorter one's words.
        """
        try:
            require_locale(locale)
            if self._learning:
                raise ValueError("say so before learn()")
            if overlap is not None and not (self._type.inner is str and 0 < overlap <= 1):
                raise ValueError("overlap= is a share over 0, for a Quote[str]")
            listed = self._type.options if isinstance(required, bool) else [*map(self._type.admit, required)]
        except (ValueError, TypeError) as error:
            raise CatalogError(f"the question {self.name} cannot cite so: {error}") from None
        self._source, self._needs_evidence = of, bool(required)
        self._unproved = tuple(option for option in self._type.options if option not in listed)
        self._type = replace(self._type, locale=locale, overlap=overlap)
        self._app._changed()
        return self

    def learn(
        self,
        reads: Sequence[str],
        *,
        max_error: float | None = None,
        max_risk: float | None = None,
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
        """Have a model propose the answer from the fields and facts that it `reads`.

        See docs/guides/let-a-model-answer.md.

        `using` and `slow` are deciders or, for a `Quote`, extractors.
        """
        reads, using = (
            [reads] if isinstance(reads, str) else list(reads),
            _default_for(self._type) if using is None else using,
        )
        try:
            if self._type.is_quote:
                self._source = self._source or next(iter(reads), "")
                wanted = Wanted(self.name, about or self.name.replace("_", " "), self._type.inner, self._type.locale)
                using, slow = (one and Chain(extractors_of(one), wanted, self._source) for one in (using, slow))
            if self._source and self._source not in reads:
                raise ValueError(f"it cites {self._source}, so reads= must name that")
            if self._rule:
                raise ValueError(f"it has the {self._rule.kind} {self._rule.label} already")
            if not self._type.can_be_learned:
                raise ValueError("a model gives one option; declare a bool question for each label")
            if [max_error, max_risk, min_confidence].count(None) != 2:
                raise ValueError("give one of max_error=, max_risk= or, for no promise, min_confidence=")
            promise = None if max_risk is None else Promise("max_risk", max_risk)
            learning = Learning(
                tuple(dict.fromkeys(reads)),
                promise if max_error is None else Promise("max_error", max_error),
                min_confidence,
                per,
                using,
                slow,
                budget if isinstance(budget, Sequence) else [budget],
                rounds,
                audit,
                adapt,
                caution,
                about,
                {self._type.admit(option): meaning for option, meaning in (meanings or {}).items()},
            )
            stand_in = _reading(f"{self.name}.learn", dict.fromkeys([*learning.reads, *filter(None, [per])]))
        except (ValueError, TypeError) as error:
            raise CatalogError(f"the question {self.name} cannot be learned so: {error}") from None
        self._rule = self._app._declare("model", stand_in, None, f"{self.name}.rule")
        self._learning = learning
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
        """Have clingo answer this question, whose type is `Solution`. See docs/guides/solve-problems.md."""
        from vouchline.processors.solving.solver import Deferring, Solver, own_budget

        try:
            if not self._type.is_solved:
                raise ValueError("its type must be Solution")
            solver = Solver(
                problem=problem,
                program=program,
                rules=rules,
                data=(data,) if isinstance(data, str) else tuple(data),
                decides=decides,
                unique=unique,
                seconds=seconds,
                rounds=rounds,
                feedback=feedback,
                chat=using.chat if using else None,
                instructions=using.instructions if using else "",
            )
            budgets = own_budget(solver, budget if isinstance(budget, Sequence) else [budget])
        except (ValueError, TypeError, AttributeError) as error:
            raise CatalogError(f"the question {self.name} cannot be solved so: {error}") from None
        terms: dict[str, Any] = {"min_confidence": 0, "audit": 0, "adapt": False, "rounds": rounds, "budget": budgets}
        return self.learn(solver.reads, using=Deferring(), slow=solver, **terms)

    @overload
    def rule(self, function: Function, /) -> Function: ...
    @overload
    def rule(self, /, *, timeout: float | None = None) -> Callable[[Function], Function]: ...
    def rule(self, function: Any = None, /, *, timeout: float | None = None) -> Any:
        """Declare the function that proposes the answer. Returning None abstains."""

        def register(function: Callable[..., Any]) -> None:
            if self._rule:
                second = getattr(function, "__name__", function)
                raise CatalogError(f"the question {self.name} has two rules: {self._rule.label} and {second}")
            self._rule = self._app._declare("rule", function, timeout, f"{self.name}.rule")

        return decorator(function, register)

    def search(self, function: Function, /) -> Function:
        """Declare, in place of a rule, a function that gives candidates, the best first.

        The answer is the first of them, within `MAX_CANDIDATES`, that passes the hard checks on the answer.
        """

        @wraps(function)
        def listed(*facts: Any, **named: Any) -> list[Any]:
            return list(islice(function(*facts, **named), MAX_CANDIDATES))

        self.rule(listed)
        self._searches = True
        return function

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
        """Give `answer` at most `to` times for each value of each fact in `per`.

        See docs/guides/constrain-answers.md.
        """
        try:
            each, instead = (
                (per,) if isinstance(per, str) else tuple(per),
                None if otherwise is None else self._type.admit(otherwise),
            )
            new = Quota(self._type.admit(answer), to, each, within, instead, wait, uses, worth, because)
            for old in self._quotas:
                alike = (old.within, old.uses) == (within, uses) and (old.per == each or set(old.per) & set(each))
                if alike or old.answer != new.answer:
                    raise ValueError("it has a limit already; a further one must count the same answer in another way")
            self._quotas += (new,)
        except (ValueError, TypeError) as error:
            raise CatalogError(f"the question {self.name} cannot be limited so: {error}") from None
        self._app._changed()
        return self

    @overload
    def require(self, function: Function, /) -> Function: ...
    @overload
    def require(self, /, *, otherwise: Any = None, timeout: float | None = None) -> Callable[[Function], Function]: ...
    def require(self, function: Any = None, /, *, otherwise: Any = None, timeout: float | None = None) -> Any:
        """Declare a hard check. When it fails, the answer is `otherwise`: an answer, or a function of facts
        that returns one. With no `otherwise`, a person decides."""

        def register(function: Callable[..., Any]) -> None:
            answer = None
            if otherwise not in (None, NOT_STATED) and self._type.is_object:
                raise CatalogError(f"a hard check of {self.name} can force no {self._type.name}; leave out otherwise=")
            if otherwise is not None and not callable(otherwise):
                answer = self._answer(otherwise, f"otherwise= of {getattr(function, '__name__', function)}")
            name = self._app._declare("hard check", function, timeout).name
            if any(check.name == name for check in self._checks):
                raise CatalogError(f"the question {self.name} requires {name} twice")
            chooser = f"{self.name}.{name}.otherwise" if callable(otherwise) else None
            if chooser:
                self._app._declare("otherwise", otherwise, None, chooser)
            self._checks.append(HardCheck(name, answer, chooser))

        return decorator(function, register)

    def _answer(self, value: Any, where: str) -> Any:
        try:
            return self._type.admit(value)
        except ValueError as error:
            raise CatalogError(f"{where}, in the question {self.name}: {error}") from None


def _default_for(kind: AnswerType) -> Any:
    """The model that `learn` uses unless told otherwise. Imported here, so that only an app that learns loads numpy."""
    if kind.is_quote:
        from vouchline.processors.documents.tagger.extractor import Tagger

        return Tagger()
    if kind.is_numeric:
        from vouchline.processors.models.regressor import Regressor

        return Regressor()
    from vouchline.processors.models.head import Head

    return Head()


def _reading(name: str, facts: Iterable[str]) -> Callable[..., Any]:
    """Stands for a model in the plan, which puts the making of its row in this function's place."""

    @stable_name("_reading.<locals>.model")
    def model(*_: Any) -> None: ...

    return made_part(model, name, facts)
