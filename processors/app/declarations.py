"""What an app declares: its questions, facts, checks and histories."""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Annotated, Any, overload

from pydantic import BaseModel

from vouchline.processors.app.question_sets import Form
from vouchline.processors.app.questions import Function, Question, decorator
from vouchline.processors.catalog.parts import History, Kind, Part, name_of
from vouchline.processors.knowledge.lookups import lookup, valued
from vouchline.processors.knowledge.store import Knowledge
from vouchline.processors.protocols.decider import is_remote
from vouchline.processors.protocols.extractor import Wanted
from vouchline.processors.quoting.extracted_fact import Extraction, value_type
from vouchline.processors.quoting.extractor_chain import Chain, extractors_of
from vouchline.processors.stages.extraction.history import MAX_ENTRIES
from vouchline.schemas.answers import quoted_type
from vouchline.schemas.errors import Abstain, CatalogError
from vouchline.schemas.quote_values import is_parsable, require_locale
from vouchline.schemas.quotes import Estimate
from vouchline.schemas.solutions import Solution
from vouchline.schemas.stable_names import stable_name

_EXTRACTABLE = (
    "its name is a Python name, min_confidence= is from 0 to 1, and its type is str, int, float, Decimal, date, bool, "
    "a Literal, an Enum or a Quote of one"
)


@stable_name("Declarations")
class Declarations:
    def __init__(self, model: type[BaseModel], key: str | None) -> None:
        self.model, self._keyed = model, key is not None
        self._parts: dict[str, Part] = {}
        self._extractions: dict[str, Extraction] = {}
        self.knowledge = Knowledge()
        """What it knows in this process. A worker's follows the app's topic; `Client.knowledge` writes to that."""
        self._histories: list[History] = []
        self._questions: dict[str, Question] = {}

    def question(
        self, name: str, type: Any, *, severity: Sequence[Any] = (), off_limits: Iterable[str] = ()
    ) -> Question:
        """Declare a question by the type of its answer.

        `severity` lists answers, the most severe first, to settle hard checks that force different ones.
        Nothing that the question rests on may read a field that is `off_limits`.
        """
        if name in self._questions:
            raise CatalogError(f"the question {name} is declared twice")
        if hasattr(type, "model_fields") and type not in (Solution, Estimate) and not quoted_type(type):
            raise CatalogError(f"the question {name} has a model as its type; use app.questions({type.__name__})")
        self._questions[name] = Question(self, name, type, severity, off_limits)
        self._changed()
        return self._questions[name]

    def questions(self, model: type[BaseModel], *, off_limits: Sequence[str] = ()) -> Form:
        """Declare one question for each field of `model`."""
        questions = {}
        for name, field in model.model_fields.items():
            hint: Any = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
            questions[name] = self.question(name, hint, off_limits=off_limits)
        return Form(self, model, questions)

    @overload
    def fact(self, function: Function, /) -> Function: ...
    @overload
    def fact(
        self, /, *, recorded: bool = False, timeout: float | None = None, cost: float = 0
    ) -> Callable[[Function], Function]: ...
    def fact(
        self, function: Any = None, /, *, recorded: bool = False, timeout: float | None = None, cost: float = 0
    ) -> Any:
        """Declare a fact. Its name is the function's, and its parameters are the facts that it reads.

        Replay uses the stored result of a `recorded` one. One with a `timeout` runs beside the others.
        """
        return decorator(function, lambda f: self._declare("fact", f, timeout, recorded=recorded, cost=cost))

    @overload
    def check(self, function: Function, /) -> Function: ...
    @overload
    def check(self, /, *, recorded: bool = False, timeout: float | None = None) -> Callable[[Function], Function]: ...
    def check(self, function: Any = None, /, *, recorded: bool = False, timeout: float | None = None) -> Any:
        """Declare a soft check: a fact that is a bool."""
        return decorator(function, lambda f: self._declare("check", f, timeout, recorded=recorded))

    def fallback(
        self,
        fact: Callable[..., Any] | str,
        *,
        recorded: bool = False,
        timeout: float | None = None,
        cost: float | None = None,
    ) -> Callable[[Function], Function]:
        """Declare another producer of `fact`, tried when those before it give no result.

        With a `cost` it is as good as the first, and the plan with the lowest cost says which of them comes first.
        """
        primary = self._parts.get(fact if isinstance(fact, str) else name_of(fact) or "")
        if primary is None or primary.kind not in ("fact", "check", "history"):
            raise CatalogError(f"fallback({name_of(fact) or fact}) must name a fact or soft check declared above it")

        def decorate(function: Function) -> Function:
            primary.fallbacks.append(self._declare("fallback", function, timeout, recorded=recorded, cost=cost or 0))
            primary.fallbacks[-1].equivalent = cost is not None
            return function

        return decorate

    def extract(
        self,
        name: str,
        type: Any = str,
        *,
        of: str,
        using: Any,
        about: str = "",
        min_confidence: float = 0.5,
        locale: str = "en",
    ) -> str:
        """Declare the fact `name`, read from the text `of` as a quote. See docs/guides/read-documents.md.

        `using` is an extractor, or a list of fallbacks. With `| None` in its type, "not stated" is None.
        """
        try:
            require_locale(locale)
            if not (name.isidentifier() and is_parsable(value_type(type)) and 0 <= min_confidence <= 1):
                raise ValueError(_EXTRACTABLE)
            wanted = Wanted(name, about or name.replace("_", " "), value_type(type), locale)
            chain = Chain(extractors_of(using), wanted, of, min_confidence)
        except (ValueError, TypeError) as error:
            raise CatalogError(f"{name} cannot be extracted so: {error}") from None
        extraction = Extraction(name, type, chain, tuple(getattr(type, "__metadata__", ())))
        reading, fact = extraction.parts()
        self._declare("fact", fact, None)
        patience = sum(2 * getattr(one, "timeout", 30) + 1 for one in chain.extractors if is_remote(one))
        self._declare("reading", reading, patience or None, recorded=not chain.pure)
        self._extractions[name] = extraction
        return name

    def knows(
        self, name: str, type: Any = Any, *, about: str | None = None, kind: str = "fact", item: str | None = None
    ) -> str:
        """Declare the fact `name`: the value of the items of that name in the app's `knowledge`.

        See docs/guides/use-knowledge.md.

        `about` names the field or fact that they must be about, and `item` their name if it is another; "*" is any.
        """
        if kind not in ("fact", "goal", "gate") or not name.isidentifier():
            raise CatalogError(f"knows({name!r}) takes a Python name, and a kind= of fact, goal or gate")
        self._declare("fact", valued(name, type), None)
        self._declare(
            "lookup",
            lookup(self.knowledge, name, None if item == "*" else item or name, about, kind),
            None,
            recorded=True,
        )
        return name

    def constraint(self, function: Function, /) -> Function:
        """Declare a bool that must hold between answers. Its parameters name questions, and any facts."""
        self._declare("constraint", function, None)
        return function

    def history(self, name: str, *, of: str, within: timedelta, last: int | None = None) -> None:
        """Declare the fact `name`: the field `of` in the key's earlier events `within` this one, oldest first.

        With `last`, only that many of the newest.
        """
        self._require_field(of, f"of= in the history {name}")
        if not self._keyed:
            raise CatalogError(f"the history {name} needs App(..., key=FIELD) to say whose events it lists")
        if last is not None and not 0 < last <= MAX_ENTRIES:
            raise CatalogError(f"last= in the history {name} must be from 1 to {MAX_ENTRIES:,}")
        history = History(name, of, positive(within, f"within= in the history {name}"), last)
        self._declare("history", _not_looked_up, None, name, recorded=True)
        self._histories.append(history)

    def _declare(
        self,
        kind: Kind,
        function: Callable[..., Any],
        timeout: float | None,
        name: str | None = None,
        recorded: bool = False,
        cost: float = 0,
    ) -> Part:
        name = name or name_of(function)
        if name is None:
            raise CatalogError(f"a {kind} takes its name from its function, so write it with def: {function!r}")
        if name in self.model.model_fields:
            raise CatalogError(f"the {kind} {name} has the name of a field of {self.model.__name__}")
        self._changed()
        known = self._parts.get(name)
        if known and known.function is function and {kind, known.kind} - {"check"} == {"hard check"}:
            if known.fallbacks:
                raise CatalogError(f"{name} has the fallback {known.fallbacks[0].label}; a hard check can have none")
            known.kind, known.recorded = "hard check", known.recorded or recorded  # one check, several uses
            known.timeout = timeout or known.timeout
        elif known:
            raise CatalogError(f"the name {name} is declared twice: as a {known.kind} and as a {kind}")
        else:
            self._parts[name] = Part(name, kind, function, timeout, recorded, cost=cost)
        return self._parts[name]

    def _changed(self) -> None:
        """Forget all that was made from the declarations."""
        raise NotImplementedError

    def _require_field(self, field: str, where: str) -> None:
        if field not in self.model.model_fields:
            raise CatalogError(f"{where} names {field}, which is no field of {self.model.__name__}")


def positive(span: timedelta, where: str) -> timedelta:
    if not isinstance(span, timedelta) or span <= timedelta(0):
        raise CatalogError(f"{where} must be a positive timedelta, not {span!r}")
    return span


@stable_name("_not_looked_up")
def _not_looked_up() -> Any:
    raise Abstain("the catalog that began this case kept no such history")
