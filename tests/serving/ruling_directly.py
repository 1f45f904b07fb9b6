"""Ruling on a backend that has no server around it."""

import asyncio

from vouchline.serving.desk.requests import Ruling
from vouchline.serving.desk.rulings import rule


def ruled(backend, case, question, value, by):
    """The revision."""
    return asyncio.run(rule(backend, case, Ruling(question=question, value=value), by)).revision
