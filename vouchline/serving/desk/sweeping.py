"""Clearing the desk of what is no longer needed. Every server does, so nothing depends on one that has died."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import datetime

from confluent_kafka import KafkaException

from vouchline.schemas.errors import Unavailable
from vouchline.schemas.values import millis
from vouchline.serving.backend.protocol import Backend
from vouchline.serving.desk.fates import CaseView
from vouchline.serving.desk.store import DAY

_PAUSE_SECONDS = 60

log = logging.getLogger("vouchline")


def sweep(backend: Backend) -> None:
    """An erased case goes at once. A closed one stays for a day, so that reviewers can learn their rulings' fates."""
    desk = backend.desk
    desk.make_postponed()
    for case, state in desk.states().items():
        now = desk.now()
        if backend.index.get("erased", case):
            desk.drop(case, state)
        elif backend.index.get("reviews", case) or any(now < sent.until for sent in state.rulings):
            if state.rulings and (view := CaseView(backend, case)).with_news(state, now) != state:
                desk.change(case, view.with_news)
            desk.tidy(case)
        elif now - state.at > DAY and now - _last_revised(backend, case) > DAY:
            desk.drop(case, state)


def _last_revised(backend: Backend, case: str) -> int:
    return max((millis(datetime.fromisoformat(one["at"])) for one in backend.index.revisions(case)), default=0)


@asynccontextmanager
async def sweeping(backends: Sequence[Backend]) -> AsyncIterator[None]:
    """Sweep once a minute, until the block ends."""

    async def keep_sweeping() -> None:
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            try:
                for backend in backends:
                    if not backend.unready():  # or else an open review may not have been read yet
                        await asyncio.to_thread(sweep, backend)
            except (Unavailable, KafkaException) as error:
                log.warning("the desk could not be swept: %s", error)

    task = asyncio.create_task(keep_sweeping())
    try:
        yield
    finally:
        task.cancel()
