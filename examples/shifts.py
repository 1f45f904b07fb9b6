"""Shift scheduling: clingo staffs a ward's day and night shifts, or says which rules cannot all hold.

Each rule's comment is what a conflict is reported in. Of the rosters that keep them all, the one that goes against
the fewest wishes wins.
"""

from collections import Counter
from typing import Literal

from pydantic import BaseModel, Field

from vouchline import App, Solution

Shift = Literal["day", "night"]


class Period(BaseModel):
    id: str
    days: int = Field(ge=1, le=14)
    nurses: dict[str, int] = Field(max_length=30, description="by name, the most shifts that each may work")
    night_trained: list[str]
    on_leave: list[tuple[str, int]] = Field([], description="a nurse and a day, counted from 1")
    would_rather_not: list[tuple[str, int, Shift]] = []


RULES = """
slot(1..Days, ("day"; "night")) :- days(Days).
{ works(Day, Shift, N) : nurses(N, _) } = 1 :- slot(Day, Shift).

:- works(Day, _, N), on_leave(N, Day). % nobody works while on leave
:- works(_, "night", N), not night_trained(N). % nights need training
:- works(Day, "day", N), works(Day, "night", N). % nobody works both shifts of a day
:- works(Day, "night", N), works(Day + 1, "day", N). % a night is followed by a day of rest
:- nurses(N, Most), #count { Day, Shift : works(Day, Shift, N) } > Most. % nobody works more than their contract

#minimize { 1, Day, Shift : works(Day, Shift, N), would_rather_not(N, Day, Shift) }.
"""

app = App("shifts", Period)
roster = app.question("roster", Solution).solve(
    rules=RULES, data=["days", "nurses", "night_trained", "on_leave", "would_rather_not"], decides="works/3"
)


@roster.require
def within_contracts(roster: Solution, nurses: dict[str, int]) -> bool:
    """Counted again in Python, so that a slip in the program cannot overwork anyone."""
    worked = Counter(str(nurse) for _, _, nurse in roster.rows)
    return all(count <= nurses[nurse] for nurse, count in worked.items())
