"""A guard on an agent's tool calls. See docs/guides/guard-tool-calls.md."""

import os
from typing import TYPE_CHECKING

from vouchline.guard.runner import Execute, NoResult, Outcome, Runner
from vouchline.processors.systems.guard.calls import Call
from vouchline.processors.systems.guard.catalog import GuardApp
from vouchline.processors.systems.guard.conversation import Conversation
from vouchline.schemas.stable_names import stable_name

if TYPE_CHECKING:
    from vouchline.streams.client.client import Client

__all__ = ["Call", "Conversation", "Guard", "NoResult", "Outcome", "Runner"]


@stable_name("Guard", by_value=True)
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
        return Runner(self, self._files.journal if on is None else on, execute, timeout)
