"""A decided order, and what someone with write access could do to its trace."""

from tests.processors.building import part, shop
from vouchline.processors.audit.verify import read_chain
from vouchline.schemas import chain


def desk(limit=100):
    app, outcome = shop()
    app.fact(recorded=True)(part("score", 700))

    @app.fact
    def total(amount: int) -> int:
        return amount + 2

    @outcome.require(otherwise="decline")
    def affordable(total: int) -> bool:
        return total <= limit

    @outcome.rule
    def by_score(score: int) -> str:
        return "refund" if score > 600 else "inspect"

    return app


def edit(trace, stage, old, new, rehash=False):
    """Change a stage's values, and with `rehash` make every hash fit again."""
    entries = read_chain(trace)
    steps = [(e.link.stage, e.payload.replace(old, new) if e.link.stage == stage else e.payload) for e in entries]
    assert [payload for _, payload in steps] != [entry.payload for entry in entries]
    link = entries[0].link
    records, _ = chain.append(trace.case, 0, chain.START, steps, link.version, link.at, entries[0].salt)
    trace.records |= records if rehash else {f"{trace.case}/v0": records[f"{trace.case}/v0"]}
    return trace


def erase(trace):
    trace.records[f"{trace.case}/v0"] = None
    return trace


EDITS = [
    ("extraction", b'"total":42', b'"total":43', "total"),
    ("extraction", b'"affordable":true', b'"affordable":1', "affordable"),
    ("decision", b'"refund"', b'"decline"', "outcome"),
    ("check", b'"ok"', b'"forced"', "outcome"),
    ("dispatch", b'"refund"', b'"decline"', "outcome"),
]
