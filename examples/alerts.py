"""Security alerts: close one, open a ticket, or page whoever is on call, and say which runbooks to try first.

Each kind of signal among a host's last 200 within an hour scores once, and a production host scores double. A ticket
takes 3 points, and a page 6. A touched decoy pages whatever the score. A host pages once in a clock hour, and then
opens tickets. The runbook with the most points behind it comes first.
"""

from collections import Counter
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import BaseModel

from vouchline import App, Top

Signal = Literal["port scan", "failed logins", "new admin", "malware", "large upload", "decoy touched"]
Runbook = Literal["block source", "reset credentials", "isolate host", "review data access"]

TICKET_FROM, PAGE_FROM = 3, 6
SIGNALS: dict[Signal, tuple[int, Runbook]] = {
    "port scan": (1, "block source"),
    "failed logins": (1, "reset credentials"),
    "large upload": (2, "review data access"),
    "new admin": (3, "reset credentials"),
    "malware": (4, "isolate host"),
    "decoy touched": (5, "isolate host"),
}


class Alert(BaseModel):
    id: str
    host: str
    at: datetime
    signal: Signal
    production: bool = False


app = App("alerts", Alert, key="host", time="at")
action = app.question("action", Literal["close", "ticket", "page"])
runbooks = app.question("runbooks", Annotated[list[Runbook], Top(2)])
app.history("last_hour", of="signal", within=timedelta(hours=1), last=200)  # with last=, a flood still gets answers
action.limit("page", to=1, per="host", within=timedelta(hours=1), otherwise="ticket")


@app.fact
def signals(signal: Signal, last_hour: list[Signal]) -> list[Signal]:
    return sorted({signal, *last_hour})


@app.fact
def score(signals: list[Signal], production: bool) -> int:
    return sum(SIGNALS[signal][0] for signal in signals) * (2 if production else 1)


@action.rule
def by_score(score: int, signal: Signal) -> str:
    if signal == "decoy touched" or score >= PAGE_FROM:
        return "page"
    return "ticket" if score >= TICKET_FROM else "close"


@runbooks.rule
def by_evidence(signals: list[Signal]) -> list[Runbook]:
    evidence = Counter[Runbook]()
    for points, runbook in map(SIGNALS.__getitem__, signals):
        evidence[runbook] += points
    return [runbook for runbook, _ in evidence.most_common(2)]
