"""Parses an untrusted clingo program, refuses what is unsafe in it, and separates its constraints from its rules."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from clingo import ast
from clingo.ast import AST, ASTType

from vouchline.processors.solving.comments import comments_as_released, own_comments, place
from vouchline.processors.solving.jobs import Piece
from vouchline.processors.solving.lexing import code_of

RESERVED = "__vouchline"
"""The predicate that we add to a program to find its conflicts."""
LARGEST = 2**31 - 1
"""clingo's largest integer. A larger one would silently wrap around."""

# What a program may not hold at all, and why.
_ANYWHERE = {re.compile("\0"): "clingo would stop reading at this NUL byte"}
# What it may hold only in strings and comments.
_IN_CODE = {
    re.compile(r"#\s*(include|script)"): "a program can read no file and run no script",
    re.compile(RESERVED): "this name is reserved",
    re.compile(r"[^\t\r\n -~]"): "outside a string, only ASCII is allowed; write != <= >= and straight quotes",
    re.compile(r"@\s*[_a-z][\w']*\s*\("): "there are no @functions",
}
_NUMBER = re.compile(r"(?<![\w'])(0[xob][0-9a-fA-F]+|[1-9][0-9]{9,})")
_SHOWS = (ASTType.ShowSignature, ASTType.ShowTerm)
_DERIVING = (ASTType.Rule, ASTType.External)
_READING = (*_DERIVING, ASTType.Minimize, ASTType.Edge)
_DIRECTIVES = (ASTType.External, ASTType.Heuristic, ASTType.Edge, ASTType.ProjectAtom, ASTType.ProjectSignature)
"""What people may write besides rules and objectives. A language model has no need of them."""
_NAME = re.compile(r"[_a-z][\w']*")


class ProgramError(Exception):
    """A program cannot be solved. `kind` is a `SolverFault`, and `detail` a sentence for the program's author."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(kind, detail)
        self.kind = kind
        self.detail = detail


@dataclass
class ProgramConstraint:
    """One member of a conflict: all constraints that encode one quoted requirement, or else one statement."""

    words: str
    """The quote that it encodes, or its own comment."""
    line: int
    trusted: bool
    statements: list[AST] = field(default_factory=list)
    released_words: str = ""
    """The words that version 0.1.0 gave it, which may be another rule's."""

    def described(self) -> dict[str, Any]:
        """The fields of a `Conflicting`, but for its instances."""
        code = "\n".join(str(statement).removeprefix("#false ") for statement in self.statements)
        return {"words": self.words, "code": code, "line": self.line, "trusted": self.trusted}

    def is_stored_as(self, stored: Mapping[str, Any]) -> bool:
        """Whether a stored `Conflicting` describes it."""
        if stored["line"] != self.line or stored["words"] not in (self.words, self.released_words):
            return False
        return bool(stored["trusted"] == self.trusted and stored["code"] == self.described()["code"])


class Program:
    """A program that has been parsed and checked. `data` names the predicates that are given as facts.

    The pieces are parsed separately, so that an unclosed comment in one cannot swallow another. Line numbers run on
    through all of them. Raises `ProgramError` for a program that is not allowed.
    """

    def __init__(self, pieces: Sequence[Piece], data: Sequence[str]) -> None:
        self.rules: list[AST] = []
        self.constraints: list[ProgramConstraint] = []
        self.bounds: list[ProgramConstraint] = []
        """The choice rules that say how many to choose. They are among the rules too."""
        self.sums: list[ProgramConstraint] = []
        """Likewise the rules with a bounded `#sum` or `#count` as their head."""
        self.shows: list[AST] = []
        """The `#show` directives that may name the answer. Beside the app's rules, another's could forge one."""
        self.lines: list[str] = []
        parsed = [(piece, self._parse(piece["code"].removeprefix("\ufeff"))) for piece in pieces]
        app_rules = [
            statement
            for piece, statements in parsed
            if piece.get("trusted") and not piece.get("own")
            for statement in statements
        ]
        self._has_app_rules = bool(app_rules)
        self._protected = _protected(app_rules) | set(data)
        for piece, statements in parsed:
            self._add(piece, statements)
        self.has_heuristics = any(rule.ast_type is ASTType.Heuristic for rule in self.rules)

    def statements(self) -> list[AST]:
        """Its rules and its constraints."""
        return self.rules + [statement for constraint in self.constraints for statement in constraint.statements]

    def mentions(self, predicate: str) -> bool:
        return any(predicate in _predicates(statement, with_conditions=True) for statement in self.statements())

    def _parse(self, code: str) -> list[AST]:
        """Check one piece's text for what must not reach clingo's parser, and then parse it."""
        text = "\n" * len(self.lines) + code  # so that clingo's line numbers count the earlier pieces too
        self.lines += code.split("\n")
        blanked = code_of(text)
        for searched, patterns in ((text, _ANYWHERE), (blanked, _IN_CODE)):
            for pattern, why in patterns.items():
                if found := pattern.search(searched):
                    raise self.refusal(text.count("\n", 0, found.start()) + 1, why)
        for found in _NUMBER.finditer(blanked):
            if len(found[0]) > 40 or int(found[0], 0) > LARGEST:
                raise self.refusal(text.count("\n", 0, found.start()) + 1, f"clingo's numbers end at {LARGEST}")
        statements: list[AST] = []
        messages: list[str] = []
        try:
            ast.parse_string(text, statements.append, logger=lambda _, message: messages.append(message))
        except RuntimeError as error:
            raise ProgramError("syntax", self.explained(messages or [str(error)])) from None
        return statements[1:]  # the first is the implicit `#program base.`

    def _add(self, piece: Piece, statements: list[AST]) -> None:
        """Sort one piece's statements into constraints and rules."""
        comments = own_comments(statements)
        released = comments_as_released(statements, self.lines)
        trusted = piece.get("trusted", False)
        constraint = None
        for statement in statements:
            kind = statement.ast_type
            line = statement.location.begin.line
            if kind is ASTType.Comment or (kind is ASTType.Program and statement.name == "base"):
                continue
            if kind in _SHOWS:
                if self._is_its_own(piece) and str(statement) != "#show.":
                    self.shows.append(statement)
                continue
            words = piece.get("quote") or comments.get(place(statement), "")
            released_words = piece.get("quote") or released.get(line, "")
            if kind is ASTType.Rule and conditions(statement.head) is not None:
                if piece.get("written") and "quote" not in piece:
                    raise self.refusal(line, "a constraint belongs with the words that it encodes")
                if constraint is None or "quote" not in piece:  # all constraints of a quoted piece count as one
                    constraint = ProgramConstraint(words, line, trusted, [], released_words)
                    self.constraints.append(constraint)
                constraint.statements.append(statement)
                continue
            self._require_allowed(piece, statement, line)
            if _is_bounded(statement):
                self.bounds.append(ProgramConstraint(words, line, trusted, [statement], released_words))
            elif _is_bounded(statement, ASTType.HeadAggregate):
                self.sums.append(ProgramConstraint(words, line, trusted, [statement], released_words))
            self.rules.append(statement)

    def _is_its_own(self, piece: Piece) -> bool:
        """Whether a person wrote the piece, and it answers to no rules of the app's."""
        return not piece.get("written") and (piece.get("trusted", False) or not self._has_app_rules)

    def _require_allowed(self, piece: Piece, statement: AST, line: int) -> None:
        """Refuse a directive, or a rule by which an untrusted piece derives a protected predicate."""
        kind = statement.ast_type
        trusted = piece.get("trusted", False)
        allowed = [ASTType.Rule, ASTType.Minimize, *(() if piece.get("written") else _DIRECTIVES)]
        # With #const a program could rename what the app's rules refer to, and with #defined hide a misspelling.
        if self._is_its_own(piece):
            allowed += [ASTType.Definition, ASTType.Defined]
        if kind not in allowed:
            raise self.refusal(line, "only rules, constraints and #minimize or #maximize are allowed here")
        if self._protected and not trusted and kind in _DERIVING:
            derived = self._protected & _derived_by(statement)
            if derived:
                raise self.refusal(line, f"{min(derived)} is given, and may be read but not derived")

    def unbounded(self) -> list[AST]:
        """The rules, with the bounds of each choice rule removed."""
        return [without_bounds(rule) if _is_bounded(rule) else rule for rule in self.rules]

    def refusal(self, line: int, why: str) -> ProgramError:
        """A syntax error that shows the offending line."""
        return ProgramError("syntax", f"line {line}: {why}\n  {self.lines[line - 1].strip()[:200]}")

    def explained(self, messages: Sequence[str]) -> str:
        """clingo's own messages, with the line that the first is about."""
        text = re.sub(r"<\w+>:(\d+):[\d:-]+ ", r"line \1: ", "".join(messages[:3])).strip()[:1500]
        found = re.match(r"line (\d+)", text)
        line = int(found[1]) if found else 0
        return f"{text}\n  in: {self.lines[line - 1].strip()[:200]}" if 0 < line <= len(self.lines) else text


def conditions(head: AST) -> list[str] | None:
    """If a rule with this head derives nothing, and so is a constraint, the body literals under which the head fails.

    Models write constraints in this way too, as in `A < B :- body.` Returns None for a head that derives an atom.
    """
    kind = head.ast_type
    if kind is ASTType.Literal:
        text = str(head)
        if text == "#false":
            return []
        if head.sign == ast.Sign.NoSign and head.atom.ast_type is ASTType.SymbolicAtom:
            return None
        return [f"not {text.removeprefix('not not ')}"]
    if kind in (ASTType.Aggregate, ASTType.Disjunction) and not any(_predicates(head, with_conditions=False)):
        return [f"not {head}"] if kind is ASTType.Aggregate else [f"not {{ {head} }} > 0"]
    return None


def without_bounds(rule: AST) -> AST:
    """A rule that may choose any number of its head's atoms."""
    if _is_bounded(rule) or _is_bounded(rule, ASTType.HeadAggregate):
        return rule.update(head=rule.head.update(left_guard=None, right_guard=None))
    return rule


def _is_bounded(rule: AST, kind: ASTType = ASTType.Aggregate) -> bool:
    """Whether it is a choice rule that says how many atoms to choose."""
    head = rule.head if rule.ast_type is ASTType.Rule else rule
    return head.ast_type is kind and (head.left_guard is not None or head.right_guard is not None)


def _predicates(node: AST, *, with_conditions: bool) -> Iterator[str]:
    """The names of the predicates under a node. Without `with_conditions`, the `q` of `p : q` is left out."""
    if node.ast_type is ASTType.SymbolicAtom:
        yield from _NAME.findall(str(node))[:1]
        return
    for key in node.child_keys:
        child = getattr(node, key)
        if child is not None and (with_conditions or key != "condition" or isinstance(child, AST)):
            for one in [child] if isinstance(child, AST) else child:
                yield from _predicates(one, with_conditions=with_conditions)


def _derived_by(statement: AST) -> set[str]:
    head = statement.atom if statement.ast_type is ASTType.External else statement.head
    return set(_predicates(head, with_conditions=False))


def _protected(trusted: Sequence[AST]) -> set[str]:
    """The predicates that only trusted rules may derive: those they derive or read, but for the answer's own.

    A program that could derive what trusted rules read could switch those rules off.
    """
    rules = [statement for statement in trusted if statement.ast_type in _READING]
    read = {name for rule in rules for name in _predicates(rule, with_conditions=True)}
    derived = {name for rule in rules if rule.ast_type in _DERIVING for name in _derived_by(rule)}
    return derived | (read - {"assign", "variable", "domain"})
