"""A guard on an agent's tool calls. See docs/guard.md."""

import os
from typing import TYPE_CHECKING

from vouchline.processors.guard.calls import Call
from vouchline.processors.guard.catalog import GuardApp
from vouchline.processors.guard.conversation import Conversation
from vouchline.running import Execute, NoResult, Outcome, Runner

if TYPE_CHECKING:
    from vouchline.streams.client import Client

__all__ = ["Call", "Conversation", "Guard", "NoResult", "Outcome", "Runner"]


class Guard(GuardApp):
    """An app whose events are `Call`s, and whose question is the `verdict`: allow, deny, or an abstention."""

    def runner(
        self,
        on: "Client | str | os.PathLike[str] | None" = None,
        *,
        execute: Execute | None = None,
        timeout: float = 30,
    ) -> Runner:
        """`on` is a `Client` of this guard, or the file of its journal; by default `<name>.journal` beside the app."""
        return Runner(self, self._store.with_suffix(".journal") if on is None else on, execute, timeout)
