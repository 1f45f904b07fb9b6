"""The themes of `App.decide`, whose caller holds the decisions. No review is kept, so none is decided again."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field

from vouchline.processors.cases.case import Case
from vouchline.processors.cases.themes import Member, Theme, themes_of
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.learning.lending import MOST_LENT, MOST_TEACHERS, Lender
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.protocols.decider import Row

MOST_MEMBERS = 10_000
"""How many unanswered cases are remembered. Beyond that, the oldest is forgotten."""


@dataclass
class _Members:
    rows: dict[str, Row] = field(default_factory=dict)
    """By case."""
    teachers: list[str] = field(default_factory=list)
    lent: int = 0


class LocalThemes:
    """Threads may share one."""

    def __init__(self, plan: Plan, models: ModelRegistry) -> None:
        self._plan = plan
        self._models = models
        self._lock = threading.Lock()
        self._members: dict[tuple[str, str], Member] = {}
        """By question and case, oldest first."""
        self._themes: dict[tuple[str, str], _Members] = defaultdict(_Members)
        """By question and id."""
        self._by_event: dict[tuple[str, str], Member] = {}

    def note(self, case: Case) -> None:
        """Remember a decided case in each of its themes. It may borrow from a label that the theme has had."""
        for question, run in case.model_runs.items():
            row = case.trace_values.get(self._plan.by_name[question].rule.name, {})
            with self._lock:
                earlier = self._by_event.get((question, case.event_id))
                if earlier and self._themes[question, earlier.mark["id"]].rows[earlier.case] == row:
                    self._forget(earlier)  # the caller has decided its event again
                if run.theme and case.verdicts[question].status == "abstain":
                    member = Member(question, case.id, case.event_id, case.event, run.theme)
                    self._members[question, case.id] = self._by_event[question, case.event_id] = member
                    theme = self._themes[question, run.theme["id"]]
                    theme.rows[case.id] = row
                    self._lend(question, theme, {case.id: row})
                    if len(self._members) > MOST_MEMBERS:
                        self._forget(next(iter(self._members.values())))

    def taught(self, question: str, case: str) -> None:
        """Lend a case's new lesson to the others of its theme."""
        with self._lock:
            member = self._members.get((question, case))
            if member and case in (own := self._models.lessons[question].own):
                theme = self._themes[question, member.mark["id"]]
                if case in theme.teachers:
                    theme.lent = 0  # the loans of its former label have ended
                theme.teachers = [*(one for one in theme.teachers if one != case), case][-MOST_TEACHERS:]
                self._lend(question, theme, {name: row for name, row in theme.rows.items() if name not in own})

    def listed(self) -> list[Theme]:
        """The themes of the cases that have no lesson yet, own or borrowed."""
        with self._lock:
            lessons = self._models.lessons
            return themes_of(
                member
                for (question, case), member in self._members.items()
                if case not in lessons[question].own and case not in lessons[question].in_force
            )

    def _lend(self, question: str, theme: _Members, rows: dict[str, Row]) -> None:
        if theme.lent < MOST_LENT:
            lender = Lender(self._models, question, theme.teachers)
            for case, loan in lender.changes(rows, MOST_LENT - theme.lent).items():
                self._models.lessons[question].set_loan(case, loan)
                theme.lent += loan is not None

    def _forget(self, member: Member) -> None:
        key = member.question, member.mark["id"]
        del self._members[member.question, member.case], self._themes[key].rows[member.case]
        if self._by_event.get((member.question, member.event_id)) is member:
            del self._by_event[member.question, member.event_id]
        if not self._themes[key].rows:
            del self._themes[key]
