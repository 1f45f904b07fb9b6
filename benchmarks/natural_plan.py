"""NATURAL PLAN from its structured constraints, not its English: three apps with their own rules, and no LLM.

The constraints of meetings are DeepMind's. Those of calendars and trips were parsed by GPT-4.1 for a third party.
A flight is taken only in the direction in which it is listed, as that parse does not say which are one-way.
Plain Python checks each plan against them. A day of meetings must also meet as many friends as the golden plan.
`as golden` counts the same slot, the same number of friends, or the same route; other plans can be valid too.
"""

import json
from collections.abc import Callable
from datetime import datetime
from itertools import pairwise
from typing import Any

from pydantic import create_model

from benchmarks import DATA, report
from vouchline import App, Solution

Facts = dict[str, Any]
Rows = list[list[Any]]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]

CALENDAR = """
{ plan(D, 30 * T) : days(D), T = 18..33 } = 1.
:- plan(_, T), length(L), T + L > 17 * 60. % it ends within working hours
:- plan(D, T), length(L), busy(D, From, To), T < To, From < T + L. % everyone is free
#minimize { D@2 : plan(D, _); T@1 : plan(_, T) }.
"""

MEETING = """
name(Name) :- friends(Name, _, _, _, _).
{ order(N, Name) : name(Name) } 1 :- N = 1..M, M = #count { Name : name(Name) }.
:- name(Name), 2 { order(N, Name) }. % nobody is met twice
arrives(1, Name, T + Way) :- order(1, Name), start(Here, T), friends(Name, There, _, _, _), travel(Here, There, Way).
arrives(N + 1, Name, T + Way) :-
    order(N + 1, Name), leaves(N, Here, T), friends(Name, There, _, _, _), travel(Here, There, Way).
begins(N, Name, From) :- arrives(N, Name, T), friends(Name, _, From, _, _), T <= From.
begins(N, Name, T) :- arrives(N, Name, T), friends(Name, _, From, To, Length), From < T, T + Length <= To.
leaves(N, Here, T + Length) :- begins(N, Name, T), friends(Name, Here, _, _, Length).
plan(T, Name) :- begins(_, Name, T).
:- order(N, Name), not begins(N, Name, _). % each friend is reached in time
:- plan(T, Name), friends(Name, _, _, To, Length), T + Length > To. % and stays long enough
#maximize { 1,Name : order(_, Name) }.
"""

TRIP = """
{ plan(Day, City) : Day = 1..Last - Stay + 1 } = 1 :- stays(City, Stay), length(Last).
leaves(Day + Stay - 1, City) :- plan(Day, City), stays(City, Stay).
:- not plan(1, _). % it begins on the first day
:- plan(Day, A), plan(Day, B), A < B. % one city at a time
:- plan(Day, _), Day > 1, not leaves(Day, _). % the day of a flight counts for both cities
:- leaves(Day, _), length(Last), Day < Last, not plan(Day, _). % no day is left over
:- leaves(Day, A), plan(Day, B), not flights(A, B). % flights are direct
:- events(City, From, _), plan(Day, City), Day > From. % there when an event begins
:- events(City, _, To), leaves(Day, City), Day < To. % and until it ends
"""


def calendar(row: Facts) -> Facts:
    given = row["constraints_gpt41"]
    busy = [[DAYS.index(one["day"]), 60 * one["start"], 60 * one["end"]] for one in given["disallowed_ranges"]]
    return {"length": 60 * given["meeting_duration"], "busy": busy, "days": sorted({day for day, *_ in busy})}


def check_calendar(row: Facts, facts: Facts, plan: Rows) -> tuple[bool, bool]:
    ((day, start),) = plan
    taken = {minute for on, begin, end in facts["busy"] if on == day for minute in range(int(begin), int(end))}
    free = set(range(9 * 60, 17 * 60)) - taken
    valid = day in facts["days"] and free >= set(range(start, start + int(facts["length"])))
    return valid, f"{DAYS[day]}, {start // 60}:{start % 60:02} -" in row["golden_plan"]


def minutes(clock: str) -> int:
    time = datetime.strptime(clock, "%I:%M%p")
    return 60 * time.hour + time.minute


def meeting(row: Facts) -> Facts:
    (place, clock), *friends = row["constraints"]
    ways = [[here, there, way] for here, to in row["dist_matrix"].items() for there, way in (to | {here: 0}).items()]
    friends = [[name, at, *map(minutes, hours.split(" to ")), length] for name, at, hours, length in friends]
    return {"start": [[place, minutes(clock)]], "friends": friends, "travel": ways}


def check_meeting(row: Facts, facts: Facts, plan: Rows) -> tuple[bool, bool]:
    ((here, now),), unmet = facts["start"], {name: rest for name, *rest in facts["friends"]}
    for begin, name in sorted(plan):
        there, earliest, latest, length = unmet.pop(name)
        if (
            not max(earliest, now + (row["dist_matrix"][here][there] if here != there else 0))
            <= begin
            <= latest - length
        ):
            return False, False
        here, now = there, begin + length
    golden = sum(step.startswith("You meet") for step in row["golden_plan"])
    return len(plan) >= golden, len(plan) == golden


def trip(row: Facts) -> Facts:
    given = row["constraints_gpt41"]
    flights = [[one["from"], one["to"]] for one in given["direct_flights"]]
    return {
        "length": given["trip_length"],
        "stays": [[one["city"], one["days"]] for one in given["city_length"]],
        "events": [[one["city"], one["start"], one["end"]] for one in given["city_day_ranges"]],
        "flights": flights,
    }


def check_trip(row: Facts, facts: Facts, plan: Rows) -> tuple[bool, bool]:
    route, stays, day, spent = [city for _, city in sorted(plan)], dict(facts["stays"]), 1, {}
    for city in route:
        spent[city], day = range(day, day + stays[city]), day + stays[city] - 1
    valid = (
        sorted(route) == sorted(stays)
        and day == facts["length"]
        and all(spent[city][0] == arrival for arrival, city in plan)
        and all(list(leg) in facts["flights"] for leg in pairwise(route))
        and all(first in spent[city] and last in spent[city] for city, first, last in facts["events"])
    )
    return valid, route == row["cities"].split("**")


def score(kind: str, rules: str, read: Callable[[Facts], Facts], check: Callable[..., tuple[bool, bool]]) -> Facts:
    rows = list(map(json.loads, (DATA / "natural_plan" / f"{kind}.jsonl").read_text(encoding="utf-8").splitlines()))
    fields = dict.fromkeys(read(rows[0]), (Any, ...))
    app = App(kind, create_model("Problem", **fields))
    app.question("plan", Solution).solve(rules=rules, data=list(fields), decides="plan/2")
    found = {"problems": len(rows), "valid": 0, "as golden": 0, "missed": []}
    for row in rows:
        answer = app.decide(facts := read(row))["plan"]
        valid, golden = check(row, facts, answer.value.rows) if answer.value and answer.value.rows else (False, False)
        found["valid"] += valid
        found["as golden"] += golden
        if not valid:
            found["missed"].append([row["id"], answer.value.status if answer.value else answer.reasons[-1]])
    return found


if __name__ == "__main__":
    figures = {
        "calendar": score("calendar", CALENDAR, calendar, check_calendar),
        "meeting": score("meeting", MEETING, meeting, check_meeting),
        "trip": score("trip", TRIP, trip, check_trip),
    }
    columns = ["problems", "valid", "as golden"]
    report([["kind", *columns], *([kind, *map(found.get, columns)] for kind, found in figures.items())], figures)
