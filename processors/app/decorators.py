"""Decorators that can be written with or without parentheses."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def decorator(function: Function | None, register: Callable[[Function], object]) -> Any:
    """Serve both `@name` and `@name(...)`: pass the decorated function to `register`, and return it unchanged."""

    def decorate(function: Function) -> Function:
        register(function)
        return function

    return decorate if function is None else decorate(function)
