"""Sensor anomalies: alert when a sensor leaves the range that it has kept to.

A gateway sends readings in blocks, so an alert comes with the block's last reading. A block is judged against the
sensor's last 168, which is two weeks where a block holds 24 readings, five minutes apart. The first six only teach.
It alerts if a reading, or its mean, lies outside the earlier range by more than a fifth of that range's width.
"""

from datetime import datetime, timedelta
from statistics import fmean
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, FiniteFloat

from vouchline import App

KEPT, WARM_UP, MARGIN = 168, 6, 0.2


class Block(BaseModel):
    id: str
    sensor: str
    at: datetime = Field(description="when the last reading was taken")
    readings: list[FiniteFloat] = Field(min_length=1, max_length=60)


class Band(NamedTuple):
    low: float
    high: float


app = App("sensors", Block, key="sensor", time="at")
state = app.question("state", Literal["learning", "normal", "alert"])
# Each event reads and writes its key's whole history, so a long memory is far cheaper in blocks than in readings.
app.history("earlier", of="readings", within=timedelta(days=365), last=KEPT)


def level(readings: list[float]) -> float:
    return round(fmean(readings), 6)  # rounded, or a flat sensor could alert on a mean's last bit


def widened(low: float, high: float) -> Band:
    return Band(low - MARGIN * (high - low), high + MARGIN * (high - low))


@state.require(otherwise="learning")
def warmed_up(earlier: list[list[float]]) -> bool:
    return len(earlier) >= WARM_UP


@app.fact
def usual_readings(earlier: list[list[float]]) -> Band:
    return widened(min(map(min, earlier)), max(map(max, earlier)))


@app.fact
def usual_levels(earlier: list[list[float]]) -> Band:
    levels = [level(block) for block in earlier]
    return widened(min(levels), max(levels))


@app.check
def spike(readings: list[float], usual_readings: Band) -> bool:
    return min(readings) < usual_readings.low or max(readings) > usual_readings.high


@app.check
def shift(readings: list[float], usual_levels: Band) -> bool:
    return not usual_levels.low <= level(readings) <= usual_levels.high


@state.rule
def by_novelty(spike: bool, shift: bool) -> str:
    return "alert" if spike or shift else "normal"
