"""What reviewers have done: their rulings, how long the cases waited, and how audits and outcomes compare."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from vouchline.processors.catalog.plan import Plan
from vouchline.processors.catalog.renames import Renames
from vouchline.schemas.values import dump, parse
from vouchline.serving.backend.scratch import Scratch

KEPT = 200_000
"""How many of the newest acts it holds. It holds the openings of twice as many cases."""

# An act is a ruling, an audit, a correction, a default, or a proposal that a second person has approved.
_TABLES = """
create table acts (case_id, question, kind, person, at, value, answer, waited, agrees, corrected, confirmed);
create index by_case on acts (case_id);
create index by_time on acts (at);
create index untimed on acts (case_id) where kind = 'ruling' and waited is null;
create table openings (case_id unique, at);
create table outcomes (case_id, question, source, value);
create index outcomes_by_case on outcomes (case_id)
"""
_OF_QUESTION = "(case_id, question) = (?, ?)"
_STANDING = f"{_OF_QUESTION} and kind in ('ruling', 'audit', 'correction') and corrected is null"
_SUMS = {
    "rulings": "kind = 'ruling'",
    "proposals": "kind = 'proposal'",
    "corrections": "kind = 'correction'",
    "corrected": "corrected is not null",
    "defaults": "kind = 'default'",
    "audits": "agrees is not null",
    "audits_agreed": "agrees",
    "outcomes": "confirmed is not null",
    "outcomes_agreed": "confirmed",
}
FIGURES = tuple(_SUMS)
_PROPOSED_BY = "proposed by "


@dataclass
class Work:
    """The acts of a period. Each counter has the keys of `FIGURES`."""

    by_question: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    by_person: dict[str | None, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    waits: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """By question, the seconds from a case's opening to each ruling, where the opening is known."""


class TeamRecords:
    def __init__(self, plan: Plan | None) -> None:
        """The `plan` gives the present names of questions and options, and says which answers agree."""
        self._types = plan.types if plan else {}
        self._renames = plan.renames if plan else Renames()
        self.scratch = Scratch(_TABLES)
        self._acts = self._openings = 0
        self.complete_since = ""
        """The time before which acts may be missing. It is empty if none are."""

    def note_loss(self, before: str) -> None:
        with self.scratch.lock:
            self.complete_since = max(self.complete_since, before)

    def note_opening(self, case: str, at: str) -> None:
        """Note that a case was with a person from this time on, or from an earlier one."""
        upsert = "insert into openings values (?1, ?2) on conflict (case_id) do update set at = ?2 where ?2 < at"
        self.scratch.run(upsert, case, at)
        self._openings += 1
        if not self._openings % (KEPT // 20):
            self.scratch.run("delete from openings where rowid <= (select max(rowid) from openings) - ?", 2 * KEPT)

    def note_decision(self, decision: Mapping[str, Any]) -> None:
        """Take what only decisions tell: openings whose review is gone, defaults, and the first of two rulings."""
        case, answers = decision["case"], decision["answers"]
        if not decision["revision"] and any(answer["status"] == "abstain" for answer in answers.values()):
            self.note_opening(case, decision["at"])
        for name, answer in answers.items():
            if answer["by"] == "timeout":
                self._add_once(case, name, "default", None, decision["at"])
            elif answer["by"] == "human" and (second := "".join(answer["reasons"][1:2])).startswith(_PROPOSED_BY):
                self._add_once(case, name, "proposal", second.removeprefix(_PROPOSED_BY), decision["at"])

    def _add_once(self, case: str, name: str, kind: str, person: str | None, at: str) -> None:
        """Each later revision repeats the answer."""
        act = case, self._renames.question(name), kind, person
        if not self.scratch.run(f"select 1 from acts where {_OF_QUESTION} and kind = ? and person is ?", *act):
            self._add(*act, at, None, None, None)

    def _add(self, *act: Any) -> None:
        columns = "case_id, question, kind, person, at, value, answer, agrees"
        with self.scratch.lock:
            self.scratch.run(f"insert into acts ({columns}) values (?, ?, ?, ?, ?, ?, ?, ?)", *act)
            self._acts += 1
            if not self._acts % (KEPT // 20):
                self._trim()

    def _trim(self) -> None:
        for at in self.scratch.column("select at from acts order by at desc limit 1 offset ?", KEPT):
            self.scratch.run("delete from acts where at < ?", at)
            self.scratch.run("delete from outcomes where case_id not in (select case_id from acts)")
            self.note_loss(at)

    def note_label(self, joined: Mapping[str, Any]) -> None:
        """Take a label that was joined to its case. A ruling that made no revision is no reviewer's work."""
        case, question, kind, by = (
            joined["case"],
            self._renames.question(joined["question"]),
            joined["kind"],
            joined["by"],
        )
        value, answer = (dump(self._renames.answer(question, joined[key])) for key in ("value", "answer"))
        run, of_question = self.scratch.run, (case, question)
        with self.scratch.lock:
            if kind == "ruling" and joined["revised"] and joined["audit"]:
                self._add(*of_question, "audit", by, joined["at"], value, answer, self._agree(question, answer, value))
            elif kind == "ruling" and joined["revised"]:
                self._add(*of_question, "ruling", by, joined["at"], value, None, None)
            elif kind == "correction" and not joined["revised"]:  # an answer that it builds on was corrected
                run(f"update acts set value = null, confirmed = null where {_STANDING}", *of_question)
            elif kind == "correction":
                audits = f"select rowid, answer from acts where {_OF_QUESTION} and agrees is not null"
                for row, audited in run(audits, *of_question):  # a slip of the hand is no disagreement
                    run("update acts set agrees = ? where rowid = ?", self._agree(question, audited, value), row)
                run(f"update acts set corrected = true, confirmed = null where {_STANDING}", *of_question)
                self._add(*of_question, "correction", by, joined["at"], value, None, None)
            elif not run(f"select 1 from acts where {_STANDING}", *of_question):
                return
            elif kind == "outcome":
                run("insert into outcomes values (?, ?, ?, ?)", *of_question, by, value)
            elif kind == "retract":
                run(f"delete from outcomes where {_OF_QUESTION} and source is ?", *of_question, by)
                taken_back = "value = null, agrees = null, confirmed = null"
                run(f"update acts set {taken_back} where {_OF_QUESTION} and person is ?", *of_question, by)
            self._compare_with_outcome(case, question)

    def _compare_with_outcome(self, case: str, question: str) -> None:
        latest = f"select value from outcomes where {_OF_QUESTION} order by rowid desc limit 1"
        outcome = self.scratch.column(latest, case, question)
        for row, value in self.scratch.run(f"select rowid, value from acts where {_STANDING}", case, question):
            confirmed = self._agree(question, value, outcome[0]) if value and outcome else None
            self.scratch.run("update acts set confirmed = ? where rowid = ?", confirmed, row)

    def _agree(self, question: str, answer: bytes, label: bytes) -> bool:
        with suppress(LookupError, TypeError, ValueError, AttributeError):  # its question may be gone, or of a new type
            return self._types[question].agrees(parse(answer), parse(label))
        return answer == label

    def forget(self, case: str) -> None:
        for table in ("acts", "openings", "outcomes"):
            self.scratch.run(f"delete from {table} where case_id = ?", case)

    def add_work(self, work: Work, since: str) -> None:
        """Add to `work` the acts from a time on."""
        waited = "select max(86400 * (julianday(acts.at) - julianday(openings.at)), 0) from openings"
        self.scratch.run(
            f"update acts set waited = ({waited} where case_id = acts.case_id) where kind = 'ruling' and waited is null"
        )
        sums = ", ".join(f"total({term})" for term in _SUMS.values())
        grouped = f"select question, person, kind, {sums} from acts where at >= ? group by 1, 2, 3"
        for question, person, kind, *totals in self.scratch.run(grouped, since):
            figures = dict(zip(FIGURES, map(int, totals), strict=True))
            work.by_question[question].update(figures)
            if kind != "default":
                work.by_person[person].update(figures)
        waits = "select question, waited from acts where at >= ? and waited is not null"
        for question, seconds in self.scratch.run(waits, since):
            work.waits[question].append(seconds)
