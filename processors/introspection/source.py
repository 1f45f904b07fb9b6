"""A function's code as text that comments, formatting and the Python version do not change."""

import ast
import inspect
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_NOT_BEHAVIOUR = frozenset({"decorator_list", "annotation", "returns", "type_comment", "kind"})


class Code(NamedTuple):
    text: str
    from_source: bool
    """False for bytecode, which differs between Python versions."""


_known: WeakKeyDictionary[Any, Code] = WeakKeyDictionary()


def code_of(function: Any) -> Code:
    if not inspect.isfunction(function):
        return Code("", from_source=True)
    if function not in _known:
        text = _source(function.__code__)
        _known[function] = Code(text or _bytecode(function.__code__), text is not None)
    return _known[function]


def nested(code: CodeType) -> Iterator[CodeType]:
    """`code` and all the code inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _source(code: CodeType) -> str | None:
    """The syntax tree of `code`, provided that its file still compiles to it."""
    try:
        stat = Path(code.co_filename).stat()
        nodes, compiled = _parse(code.co_filename, stat.st_mtime_ns, stat.st_size)
    except (OSError, SyntaxError, ValueError):
        return None
    place = (code.co_firstlineno, code.co_name)
    twin = next((other for other in compiled[place] if _bytecode(other) == _bytecode(code)), None)
    if twin is None:
        return None
    # Lambdas can share a line. Ours is the innermost whose body holds one of its instructions.
    own = [node for node in nodes[place] if isinstance(node, ast.Lambda) and _holds(node.body, twin)]
    return "".join(map(_dump, own[-1:] or nodes[place])) or None


def _holds(body: ast.expr, code: CodeType) -> bool:
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return any(
        start <= (line or 0, column or 0) < (end_line or 0, end_column or 0) <= end
        for line, end_line, column, end_column in code.co_positions()
    )


@lru_cache(maxsize=32)
def _parse(
    path: str, _changed: int, _size: int
) -> tuple[dict[tuple[int, str], list[ast.AST]], dict[tuple[int, str], list[CodeType]]]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the import has shown them
        tree = ast.parse(Path(path).read_bytes())
        module = compile(tree, path, "exec", dont_inherit=True)
    nodes: dict[tuple[int, str], list[ast.AST]] = defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, _FUNCTIONS):
            nodes[min([node.lineno, *(line.lineno for line in node.decorator_list)]), node.name].append(node)
        elif isinstance(node, ast.Lambda):
            nodes[node.lineno, "<lambda>"].append(node)
    compiled: dict[tuple[int, str], list[CodeType]] = defaultdict(list)
    for code in nested(module):
        compiled[code.co_firstlineno, code.co_name].append(code)
    return nodes, compiled


def _dump(node: Any, outermost: bool = True) -> str:
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, list):
        return "[" + ",".join(_dump(item, False) for item in node if not _says_nothing(item)) + "]"
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.JoinedStr):  # Python 3.12 leaves empty pieces in a format spec
        node = ast.JoinedStr([piece for piece in node.values if getattr(piece, "value", None) != ""])
    # The outermost decorators have already run: what they did is in the object that they returned.
    skipped = _NOT_BEHAVIOUR if outermost else _NOT_BEHAVIOUR - {"decorator_list"}
    fields = (f"{k}={_dump(v, False)}" for k, v in ast.iter_fields(node) if v and k not in skipped)
    return f"{type(node).__name__}({','.join(fields)})"


def _says_nothing(node: Any) -> bool:
    """A docstring."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bytecode(code: CodeType) -> str:
    constants = [
        _bytecode(c) if isinstance(c, CodeType) else sorted(map(repr, c)) if type(c) is frozenset else c
        for c in code.co_consts
    ]
    return repr((code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants))
