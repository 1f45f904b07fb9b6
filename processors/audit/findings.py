"""The audit of one stored case: against the notary's log, by its hashes, and optionally by replay."""

from collections.abc import Callable

from vouchline.processors.audit.grouping import Stored
from vouchline.processors.audit.verify import Broken, ChainEntry, Finding, check_entries, read_chain
from vouchline.schemas import chain
from vouchline.schemas.chain import Trace
from vouchline.schemas.values import parse

Replay = Callable[[Trace, list[ChainEntry]], Finding]


def examine(stored: Stored, replay: Replay | None = None) -> Finding:
    """The finding on one case. With `replay`, the case is also run again."""
    trace = stored.trace
    # 1. A case that has moved to an archive is judged where that is at hand.
    if stored.archive and not trace.records:
        return Finding(trace.case, "archived", f"it has moved to {stored.archive}")
    # 2. The notary knows what each link was, whatever the trace holds now.
    if (finding := _against_log(stored)) is not None:
        return finding
    # 3. The chain must hold, and give the decisions that were published.
    try:
        entries = read_chain(trace)
    except Broken as broken:
        if trace.records or not stored.decisions:
            return broken.finding
        return Finding(trace.case, "missing", "it is on the decisions topic, and not in the trace", "dispatch")
    verified = check_entries(trace.case, entries, [*map(parse, stored.decisions.values())], stored.due)
    # 4. It must come out the same. That can name the fact where the hashes name only the stage.
    if replay is None or verified.status == "unfinished":
        return verified
    replayed = replay(trace, entries)
    return replayed if verified.ok or replayed.status == "altered" else verified


def is_harmless(finding: Finding) -> bool:
    """Whether an audit may pass over the finding in silence."""
    if finding.status == "unfinished":
        # A case that is between two stages is harmless. A replay in which a part hung has checked nothing.
        return finding.fact is None
    return finding.status in ("ok", "model changed", "erased", "archived")


def _against_log(stored: Stored) -> Finding | None:
    """A finding if a link that the notary logged, or that was once in the trace, is not in it any more."""
    case, records = stored.trace.case, stored.trace.records
    present = set(records.values())
    for data in (*stored.logged, *stored.replaced):
        if data not in present:
            try:
                link = chain.read_link(data)
            except ValueError:
                return Finding(case, "altered", "one of its keys held something that is no link")
            if records.get(f"{case}/{link.seq}"):
                return Finding(case, "altered", f"link {link.seq} was written over", link.stage)
            return Finding(case, "missing", f"link {link.seq} is in the notary's log, and not in the trace", link.stage)
    return None
