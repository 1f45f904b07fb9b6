"""The guard's app: a proposed call is its event, and all that is asked of a call is a hard check or a limit."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, Self, overload

from pydantic import BaseModel

from vouchline.processors.app.app import App
from vouchline.processors.app.questions import Function, decorator
from vouchline.processors.catalog.parts import made_part
from vouchline.processors.systems.guard.calls import Call, arguments_of, once_of
from vouchline.processors.systems.guard.checks import policy_part, standard_parts
from vouchline.processors.systems.guard.provenance import own_words
from vouchline.processors.systems.guard.tools import Tool
from vouchline.schemas.errors import Abstain, CatalogError
from vouchline.schemas.quote_values import require_locale
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.values import canonical, show

ALLOW, DENY = "allow", "deny"
_MILLS = 1000  # a budget counts whole numbers

Otherwise = Literal["deny", "person"]


@stable_name("GuardApp")
class GuardApp(App):
    """`locale` says how the user writes numbers and dates. The other options are those of `App`."""

    def __init__(self, name: str, model: type[Call] = Call, *, locale: str = "en", **options: Any) -> None:
        if not (isinstance(model, type) and issubclass(model, Call)):
            raise CatalogError("the events of a guard are Calls; subclass Call to add fields")
        try:
            require_locale(locale)
        except ValueError as error:
            raise CatalogError(str(error)) from None
        super().__init__(name, model, **{"subject": "user", **options})
        self._beside(Path(sys._getframe(1).f_globals.get("__file__") or name), options.get("fitted"))
        self._tools: dict[str, Tool] = {}
        self._declared: dict[str, tuple[Any, ...]] = {}
        self.verdict = self.question("verdict", Literal["allow", "deny"], severity=[DENY])
        nothing_against = stable_name("GuardApp.__init__.<locals>.<lambda>")(lambda name: ALLOW)
        self.verdict.rule(made_part(nothing_against, "nothing_against", ["name"]))
        self.knows("gates", list[Any], about="name", kind="gate", item="*")
        typed, *checks = standard_parts(self._tools, self._declared, locale)
        self.fact(typed)
        for check in checks:
            self.verdict.require(otherwise=DENY)(check)

    @overload
    def tool(self, function: Function, /, **terms: Any) -> Function: ...
    @overload
    def tool(self, function: Mapping[str, Any] | BaseModel, /, **terms: Any) -> Any: ...
    @overload
    def tool(self, /, **terms: Any) -> Callable[[Function], Function]: ...
    def tool(self, function: Any = None, /, **terms: Any) -> Any:
        """Declare a tool: a typed function, or an OpenAI or MCP tool schema.

        See docs/guides/guard-tool-calls.md for the `terms`.
        """

        def register(given: Any) -> None:
            try:
                tool = Tool.of(given, **terms)
            except TypeError as error:
                raise CatalogError(f"a tool cannot be declared so: {error}") from None
            if tool.name in self._tools:
                raise CatalogError(f"the tool {tool.name} is declared twice")
            self._tools[tool.name], self._declared[tool.name] = tool, tool.declared
            self._changed()
            if tool.once is not None:
                self._limit_to_once(tool)

        return decorator(function, register)

    def tools(self, schemas: Iterable[Any], **terms: dict[str, Any]) -> None:
        """Declare many. A keyword that names one of them has its terms."""
        for schema in schemas:
            self.tool(schema, **terms.pop(Tool.of(schema).name, {}))
        if terms:
            raise CatalogError(f"there are terms for {min(terms)}, which is none of these tools")

    def _limit_to_once(self, tool: Tool) -> None:
        @stable_name("GuardApp._limit_to_once.<locals>.identity")
        def identity(name: str, typed: Any, session: str) -> str | None:
            return once_of(tool, typed.values, session) if name == tool.name and typed is not None else None

        fact = self._part_name(tool.name, "once")
        self.fact(made_part(identity, fact, ["name", "typed", "session"], tool.once))
        which = f"with this {' and '.join(tool.once)}" if tool.once else "in this session"
        self.verdict.limit(
            ALLOW,
            to=1,
            per=fact,
            otherwise=DENY,
            because=f"{tool.name} has been allowed {which} before; do not call it again",
        )

    def _part_name(self, tool: str, suffix: str) -> str:
        """A tool's name need be no Python name."""
        name = f"{''.join(char if char.isalnum() else '_' for char in tool).lstrip('0123456789')}_{suffix}"
        return name if name not in self._parts else self._part_name(tool, f"{suffix}_again")

    def _named(self, tools: Sequence[Any]) -> list[Tool]:
        names = [getattr(tool, "__name__", tool) for tool in tools]
        if unknown := [name for name in names if name not in self._tools]:
            raise CatalogError(f"{unknown[0]} is no tool that is declared above")
        return [self._tools[name] for name in names]

    def policy(self, *tools: Any, otherwise: Otherwise = "deny") -> Callable[[Function], Function]:
        """Declare a hard check on calls of these tools, or of all. Its parameters name the call's arguments, or any
        field or fact. Where it returns False, the first line of its docstring is the reason."""
        named, forced = self._named(tools), _forced(otherwise)

        require = self.verdict.require(otherwise=forced)
        return lambda function: decorator(function, lambda given: require(policy_part(given, named)))

    def budget(
        self,
        *tools: Any,
        to: int | Decimal,
        of: str | None = None,
        per: str | None = "user",
        within: timedelta | None = None,
        otherwise: Otherwise = "person",
    ) -> None:
        """Allow calls of these tools until their number, or the sum `of` an argument, would pass `to`.

        It bounds what the agent may do alone. A person is who decides beyond it, so a ruling is not counted.
        """
        named = self._named(tools)
        if not named or any(of and of not in tool.arguments for tool in named):
            raise CatalogError(f"a budget names tools{f' that each take {of}' * bool(of)}")
        names, reads = {tool.name for tool in named}, list(dict.fromkeys(["name", "typed", *filter(None, [per])]))

        @stable_name("GuardApp.budget.<locals>.holder")
        def holder(*values: Any) -> str | None:
            read = dict(zip(reads, values, strict=True))
            counts = read["name"] in names and read["typed"] is not None
            return canonical(read.get(per or "")).decode() if counts else None

        @stable_name("GuardApp.budget.<locals>.spends")
        def spends(name: str, typed: Any) -> int:
            amount = (typed.values.get(of) if of else 1) if name in names and typed is not None else 0
            if isinstance(amount, bool) or not isinstance(amount, int | float | Decimal) or amount < 0:
                raise Abstain(f"{of} = {show(amount)} is no amount")
            return math.ceil(Decimal(str(amount)) * _MILLS)

        held = self._part_name(named[0].name, "budget")
        spent = f"{held}_spent"
        self.fact(made_part(holder, held, reads, sorted(names)))
        self.fact(made_part(spends, spent, ["name", "typed"], sorted(names), of))
        span = str(within).removesuffix(", 0:00:00")
        terms = f"{to:,} {f'in {of}' if of else 'calls'}{f' per {per}' * bool(per)}{f' within {span}' * bool(within)}"
        most, because = int(Decimal(str(to)) * _MILLS), f"it would pass the budget of {terms}"
        self.verdict.limit(
            ALLOW, to=most, per=held, uses=spent, within=within, otherwise=_forced(otherwise), because=because
        )

    def ask_if_wanted(self, **learning: Any) -> Self:
        """Have a model say, of each call that passes the checks, whether the user wanted it.

        The arguments are those of `Question.learn`. Examples are calls with a `verdict`.
        """
        named = stable_name("GuardApp.ask_if_wanted.<locals>.<lambda>")
        request = named(lambda conversation: "\n".join(own_words(conversation)))
        proposal = named(lambda name, arguments: f"{name} {canonical(arguments_of(arguments)).decode()}")
        self.fact(made_part(request, "request", ["conversation"]))
        self.fact(made_part(proposal, "proposal", ["name", "arguments"]))
        for fact in ("request", "proposal"):
            self._parts[fact].function.__annotations__ = {"return": str}
        del self._parts["verdict.rule"]
        self.verdict._rule = None
        meanings = {ALLOW: "the user asked for this call", DENY: "the user did not ask for this call"}
        about = "Did the user's request, whose latest message comes first, ask for the proposed tool call?"
        self.verdict.learn(["proposal", "request"], **{"about": about, "meanings": meanings, **learning})
        return self


def _forced(otherwise: Otherwise) -> str | None:
    if otherwise not in ("deny", "person"):
        raise CatalogError(f"otherwise= is deny or person, not {otherwise!r}")
    return DENY if otherwise == "deny" else None
