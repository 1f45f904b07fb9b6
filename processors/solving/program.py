"""Reading an untrusted program: what it may hold, and which of its statements are constraints."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from clingo import ast
from clingo.ast import AST, ASTType

RESERVED = "__vouchline"
LARGEST = 2**31 - 1

_INERT = re.compile(r'"(?:[^"\\\n]|\\.)*"|%\*.*?\*%|%[^\n]*', re.DOTALL)
_ANYWHERE = {
    re.compile(r"#\s*(include|script)"): "a program can read no file and run no script",
    re.compile("\0"): "clingo would stop reading at this NUL byte",
    re.compile(RESERVED): "this name is reserved",
}
_IN_CODE = {
    re.compile(r"[^\t\r\n -~]"): "outside a string, only ASCII is allowed; write != <= >= and straight quotes",
    re.compile(r"@\s*[_a-z][\w']*\s*\("): "there are no @functions",
}
_NUMBER = re.compile(r"(?<![\w'])(0[xob][0-9a-fA-F]+|[1-9][0-9]{9,})")
_SKIPPED = (ASTType.ShowSignature, ASTType.ShowTerm)  # they could forge a decision, so atoms are read instead
_NAME = re.compile(r"[_a-z][\w']*")


class Failure(Exception):
    """Its arguments are the kind, and a sentence for whoever wrote the program."""


@dataclass
class Constraint:
    """What is kept or dropped as one in a conflict: a quoted requirement, or else one statement."""

    words: str
    line: int
    trusted: bool
    statements: list[AST] = field(default_factory=list)

    def described(self) -> dict[str, Any]:
        code = "\n".join(str(statement).removeprefix("#false ") for statement in self.statements)
        return {"words": self.words, "code": code, "line": self.line, "trusted": self.trusted}


class Program:
    """Each of `pieces` has `code`. It may be `trusted`, or `written` by a model, with the `quote` that it encodes.

    They are parsed apart, so that an open comment in one swallows no other. Lines are counted through all of them.
    """

    def __init__(self, pieces: Sequence[Mapping[str, Any]], data: Sequence[str]) -> None:
        self.rules: list[AST] = []
        self.constraints: list[Constraint] = []
        self.bounds: list[Constraint] = []
        """The choice rules that say how many to choose. They are among the rules too."""
        self.lines: list[str] = []
        parsed = [(piece, self._parse(piece["code"].removeprefix("\ufeff"))) for piece in pieces]
        trusted = [
            s for piece, statements in parsed if piece.get("trusted") for s in statements if not piece.get("own")
        ]
        protected = _protected(trusted) | set(data)
        for piece, statements in parsed:
            self._take(piece, statements, None if piece.get("trusted") else protected, bool(trusted))

    def _parse(self, code: str) -> list[AST]:
        text, statements, messages = "\n" * len(self.lines) + code, list[AST](), list[str]()
        self.lines += code.split("\n")
        blanked = _INERT.sub(lambda inert: re.sub(r"[^\n]", " ", inert[0]), text)
        for searched, patterns in ((text, _ANYWHERE), (blanked, _IN_CODE)):
            for pattern, why in patterns.items():
                if found := pattern.search(searched):
                    raise self.refusal(text.count("\n", 0, found.start()) + 1, why)
        for found in _NUMBER.finditer(blanked):
            if len(found[0]) > 40 or int(found[0], 0) > LARGEST:
                raise self.refusal(text.count("\n", 0, found.start()) + 1, f"clingo's numbers end at {LARGEST}")
        try:
            ast.parse_string(text, statements.append, logger=lambda _, message: messages.append(message))
        except RuntimeError as error:
            raise Failure("syntax", self.explained(messages or [str(error)])) from None
        return statements[1:]  # the first is the implicit `#program base.`

    def _take(self, piece: Mapping[str, Any], statements: list[AST], protected: set[str] | None, guarded: bool) -> None:
        comments, quoted = self._comments(statements), None
        for statement in statements:
            kind, line = statement.ast_type, statement.location.begin.line
            if kind is ASTType.Comment or kind in _SKIPPED or (kind is ASTType.Program and statement.name == "base"):
                continue
            words = piece.get("quote") or comments.get(line, "")
            if kind is ASTType.Rule and conditions(statement.head) is not None:
                if piece.get("written") and "quote" not in piece:
                    raise self.refusal(line, "a constraint belongs with the words that it encodes")
                if quoted is None or "quote" not in piece:
                    self.constraints.append(quoted := Constraint(words, line, protected is None))
                quoted.statements.append(statement)
                continue
            # With #const a program could rename what trusted rules speak of, and with #defined hide a misspelling.
            own = kind in (ASTType.Definition, ASTType.Defined) and not piece.get("written")
            if kind not in (ASTType.Rule, ASTType.Minimize) and not (own and (protected is None or not guarded)):
                raise self.refusal(line, "only rules, constraints and #minimize or #maximize are allowed here")
            if protected and kind is ASTType.Rule and (taken := protected & set(_predicates(statement.head, False))):
                raise self.refusal(line, f"{min(taken)} is given, and may be read but not derived")
            if _is_bounded(statement):
                self.bounds.append(Constraint(words, line, protected is None, [statement]))
            self.rules.append(statement)

    def unbounded(self) -> list[AST]:
        """The rules, with each choice left free."""
        free = {"left_guard": None, "right_guard": None}
        return [rule.update(head=rule.head.update(**free)) if _is_bounded(rule) else rule for rule in self.rules]

    def _comments(self, statements: Sequence[AST]) -> dict[int, str]:
        """For each line, the comment at its end, or else the nearest above it in its paragraph."""
        found = {s.location.end.line: s.value.strip("%* \r\n") for s in statements if s.ast_type is ASTType.Comment}
        above = ""
        for number in range(min(found), len(self.lines) + 1) if found else ():
            line = self.lines[number - 1].strip()
            if not line or line.startswith("%"):
                above = found.get(number, "")
            found.setdefault(number, above)
        return found

    def refusal(self, line: int, why: str) -> Failure:
        return Failure("syntax", f"line {line}: {why}\n  {self.lines[line - 1].strip()[:200]}")

    def explained(self, messages: Sequence[str]) -> str:
        """clingo's own messages, with the line that the first is about."""
        text = re.sub(r"<\w+>:(\d+):[\d:-]+ ", r"line \1: ", "".join(messages[:3])).strip()[:1500]
        line = int(found[1]) if (found := re.match(r"line (\d+)", text)) else 0
        return f"{text}\n  in: {self.lines[line - 1].strip()[:200]}" if 0 < line <= len(self.lines) else text


def conditions(head: AST) -> list[str] | None:
    """For a head that derives nothing, the body literals that hold where it does not. None for any other."""
    kind = head.ast_type
    if kind is ASTType.Literal:
        if (text := str(head)) == "#false":
            return []
        if head.sign == ast.Sign.NoSign and head.atom.ast_type is ASTType.SymbolicAtom:
            return None
        return [f"not {text.removeprefix('not not ')}"]
    if kind in (ASTType.Aggregate, ASTType.Disjunction) and not any(_predicates(head, False)):
        return [f"not {head}"] if kind is ASTType.Aggregate else [f"not {{ {head} }} > 0"]
    return None


def _is_bounded(rule: AST) -> bool:
    head = rule.head if rule.ast_type is ASTType.Rule else rule
    return head.ast_type is ASTType.Aggregate and (head.left_guard is not None or head.right_guard is not None)


def _predicates(node: AST, with_conditions: bool) -> Iterator[str]:
    if node.ast_type is ASTType.SymbolicAtom:
        yield from _NAME.findall(str(node))[:1]
        return
    for key in node.child_keys:
        child = getattr(node, key)
        if child is not None and (with_conditions or key != "condition" or isinstance(child, AST)):
            for one in [child] if isinstance(child, AST) else child:
                yield from _predicates(one, with_conditions)


def _protected(trusted: Sequence[AST]) -> set[str]:
    """Whoever could derive what trusted rules read could switch them off."""
    rules = [statement for statement in trusted if statement.ast_type in (ASTType.Rule, ASTType.Minimize)]
    read = {name for rule in rules for name in _predicates(rule, True)}
    derived = {name for rule in rules if rule.ast_type is ASTType.Rule for name in _predicates(rule.head, False)}
    return derived | (read - {"assign", "variable", "domain"})
