"""Finds the comment that belongs to each statement of a program."""

from bisect import bisect_left
from collections.abc import Sequence

from clingo.ast import AST, ASTType

_Place = tuple[int, int]
"""A line and a column."""


def place(statement: AST) -> _Place:
    begin = statement.location.begin
    return begin.line, begin.column


def _text(comment: AST) -> str:
    return str(comment.value).strip("%* \r\n")


def own_comments(parsed: Sequence[AST]) -> dict[_Place, str]:
    """By its place, each statement's own comment: those on its lines, or else those directly above it.

    No comment belongs to two statements.
    """
    comments = [one for one in parsed if one.ast_type is ASTType.Comment]
    if not comments:
        return {}
    last_lines = {place(one): one.location.end.line for one in parsed if one.ast_type is not ASTType.Comment}
    places = sorted(last_lines)
    beside: dict[_Place, list[str]] = {}
    alone: dict[int, AST] = {}  # by its last line
    for comment in sorted(comments, key=place):
        before = bisect_left(places, place(comment)) - 1
        if before >= 0 and last_lines[places[before]] >= place(comment)[0]:
            beside.setdefault(places[before], []).append(_text(comment))
        else:
            alone[comment.location.end.line] = comment
    found = {}
    for at in places:
        above = _take_above(alone, at[0])
        found[at] = " ".join(filter(None, beside.get(at, above)))
    return found


def _take_above(alone: dict[int, AST], line: int) -> list[str]:
    """The comments that lead up to a line. A row of dashes, or a rule that is commented out, ends them."""
    texts: list[str] = []
    while comment := alone.pop(line, None) or alone.pop(line - 1, None):
        text = _text(comment)
        if ":-" in text or not any(map(str.isalnum, text)):
            break
        texts.insert(0, text)
        line = place(comment)[0]
    return texts


def comments_as_released(parsed: Sequence[AST], lines: Sequence[str]) -> dict[int, str]:
    """For each line, the comment that version 0.1.0 stored: that at its end, or the nearest above in its paragraph."""
    found = {one.location.end.line: _text(one) for one in parsed if one.ast_type is ASTType.Comment}
    if not found:
        return found
    above = ""
    for number in range(min(found), len(lines) + 1):
        line = lines[number - 1].strip()
        if not line or line.startswith("%"):
            above = found.get(number, "")
        found.setdefault(number, above)
    return found
