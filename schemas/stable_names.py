"""The names under which our own functions and classes are hashed into users' catalog versions and fitted models.

A fingerprint names our code, and does not read it. So that we can rename and move that code, whatever is not public and
can reach a fingerprint declares its name with `stable_name`. A stable name is a stored word: it never changes.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

_Named = TypeVar("_Named", bound=Callable[..., Any])
_NAME, _BY_VALUE = "__stable_name__", "__hashed_by_value__"


def stable_name(name: str, *, by_value: bool = False) -> Callable[[_Named], _Named]:
    """Declare the qualified name under which a function or class is hashed.

    A function takes the name's last word as its `__name__`, because a part is called after its function.
    A class's public methods are named after the class. Its instances are hashed as its name alone, or, with
    `by_value`, with all their fields: the order of those is then stored too.
    """

    def declare(thing: _Named) -> _Named:
        setattr(thing, _NAME, name)
        if isinstance(thing, type):
            if by_value:
                setattr(thing, _BY_VALUE, True)
            _name_methods(thing, name)
        else:
            thing.__name__ = name.rpartition(".")[2]
        return thing

    return declare


def _name_methods(cls: type, name: str) -> None:
    for attribute, member in vars(cls).items():
        function = getattr(member, "__func__", member)
        if isinstance(function, FunctionType) and not attribute.startswith("_") and not declared_name(function):
            setattr(function, _NAME, f"{name}.{attribute}")


def declared_name(thing: Any) -> str | None:
    """The stable name of a function, method or class, if it has one. A subclass does not inherit it."""
    name: str | None = getattr(thing, "__dict__", {}).get(_NAME)
    return name


def hashed_qualname(thing: Any) -> str:
    """What stands for `thing.__qualname__` in anything that is hashed or stored."""
    return declared_name(thing) or str(thing.__qualname__)


def hashed_name(thing: Any) -> str:
    """What stands for `thing.__name__` in anything that is hashed or stored."""
    name = declared_name(thing)
    return name.rpartition(".")[2] if name else str(thing.__name__)


def is_hashed_by_value(cls: type) -> bool:
    """Whether the fields of an instance of one of our classes count in a fingerprint. An error's message does."""
    return getattr(cls, _BY_VALUE, False) or issubclass(cls, BaseException)
