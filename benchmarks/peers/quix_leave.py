"""The 5-step decision written plainly on Quix Streams, exactly once: `quix_leave.py BOOTSTRAP EVENTS DIRECTORY`.

Like a worker it validates each event, drops repeats, and writes a decision and a salted hash chain of four links.
It has no dead letters, labels, windows, metrics or expiry of ids.
"""

import json
import os
import sys
import time
from datetime import date
from hashlib import sha256

from pydantic import BaseModel
from quixstreams import Application

bootstrap, source, directory = sys.argv[1:]


class Leave(BaseModel):
    id: str
    asked: date
    first: date
    last: date
    balance: int


def is_new(event, state):
    if state.exists("seen"):
        return False
    state.set("seen", sha256(json.dumps(event, sort_keys=True).encode()).hexdigest()[:32])
    return True


def decide(event):
    leave = Leave.model_validate(event)
    days_off = (leave.last - leave.first).days + 1
    facts = {"days_off": days_off, "covered": days_off <= leave.balance}
    if facts["covered"]:
        notice = (leave.first - leave.asked).days
        facts |= {"notice": notice, "timely": notice >= 14}
        value, status = "approve" if facts["timely"] or days_off <= 2 else "refer", "ok"
        reasons = [f"timely = {facts['timely']}", f"days_off = {days_off}"]
    else:
        value, status, reasons = "reject", "forced", [f"covered = False ({days_off = }, balance = {leave.balance})"]
    answers = {"outcome": {"value": value, "status": status, "by": "s1", "confidence": 1.0, "reasons": reasons}}
    stages = {
        "extraction": {"event": event, "facts": facts},
        "decision": {"proposals": {"outcome": value}},
        "check": {"verdicts": {"outcome": status}},
        "dispatch": {"answers": answers},
    }
    case, salt, at, head = os.urandom(14).hex(), os.urandom(16).hex(), int(time.time() * 1000), ""
    trace = [{"key": f"{case}/v0", "salt": salt, "payloads": list(stages.values())}]
    for seq, (stage, payload) in enumerate(stages.items()):
        digest = sha256((salt + json.dumps(payload)).encode()).hexdigest()
        trace.append({"key": f"{case}/{seq}", "stage": stage, "at": at, "previous": head, "digest": digest})
        head = sha256(json.dumps(trace[-1]).encode()).hexdigest()
    return {"trace": trace, "decision": {"case": case, "id": leave.id, "at": at, "head": head, "answers": answers}}


app = Application(
    bootstrap,
    consumer_group="quix",
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_every=1000,
    commit_interval=1.0,
    state_dir=directory,
    loglevel="WARNING",
)
decided = app.dataframe(app.topic(source)).filter(is_new, stateful=True).apply(decide)
decided.apply(lambda case: case["trace"], expand=True).to_topic(app.topic("quix.trace"), key=lambda link: link["key"])
decided.apply(lambda case: case["decision"]).to_topic(app.topic("quix.decisions"))
app.run()
