"""Problems to start from. The programs need no model."""

from typing import NamedTuple


class Example(NamedTuple):
    """It has either a `text` or a `program`."""

    name: str
    title: str
    text: str = ""
    program: str = ""


_ROSTER = """\
day(mon; tue; wed; thu; fri; sat; sun).
shift(early; late; night).
nurse(ann; bob; carla; dmitri; esi).

{ assign((D, S), N) : nurse(N) } = 1 :- day(D), shift(S). % Each shift has one nurse

:- nurse(N), #count { D, S : assign((D, S), N) } > 5. % Nobody works more than 5 shifts
:- assign((D, S), N), assign((D, T), N), S < T. % Nobody works twice on one day
:- assign((_, night), ann). % Ann works no nights
"""
_UNDERSTAFFED = """\
shift(1..21).
nurse(ann; bob; carla; dmitri).

{ assign(S, N) : nurse(N) } = 1 :- shift(S). % Each shift has one nurse

:- nurse(N), #count { S : assign(S, N) } > 5. % Nobody works more than 5 shifts
"""
_MAP = """\
region(western; northern; south; queensland; new_south_wales; victoria).
edge(western, (northern; south)). edge(northern, (south; queensland)).
edge(south, (queensland; new_south_wales; victoria)).
edge(new_south_wales, (queensland; victoria)).

{ assign(R, (red; green; blue)) } = 1 :- region(R).

% Neighbours differ
:- edge(A, B), assign(A, C), assign(B, C).
"""
_KNAPSACK = """\
% Each item has a weight and a worth.
item(tent, 5, 6; stove, 3, 4; camera, 2, 2; book, 2, 1; chair, 4, 3).

{ pack(I) } :- item(I, _, _).

:- #sum { W, I : pack(I), item(I, W, _) } > 10. % The bag holds 10 kg

#maximize { V, I : pack(I), item(I, _, V) }.
#show pack/1.
"""
_MEETINGS = """\
meeting(budget; hiring; launch).

{ assign(M, 9..11) } = 1 :- meeting(M).

:- assign(A, H), assign(B, H), A < B. % There is one room
:- assign(budget, B), assign(hiring, H), B > H. % The budget comes before hiring
:- assign(hiring, H), assign(launch, L), H > L. % Hiring comes before the launch
:- assign(launch, 11). % The launch is over by 11
"""

EXAMPLES = (
    Example("roster", "A week's roster", program=_ROSTER),
    Example("understaffed", "A roster with too few nurses", program=_UNDERSTAFFED),
    Example("map", "Colours for a map", program=_MAP),
    Example("knapsack", "The best that fits in a bag", program=_KNAPSACK),
    Example("meetings", "Meetings that conflict", program=_MEETINGS),
    Example(
        "shifts",
        "Three people and three shifts",
        "Ann, Bob and Cy each take one of the early, late and night shifts, and no two take the same. "
        "Ann cannot work nights. Bob works earlier than Ann.",
    ),
    Example(
        "seating",
        "Guests at two tables",
        "Ann, Bob, Cy, Di, Ed and Flo each sit at table 1 or table 2. A table seats at most three. "
        "Ann and Bob sit together. Cy and Di sit apart. Ed does not sit with Cy.",
    ),
    Example(
        "projects",
        "The most profit for a budget",
        "We take or leave each of four projects. Atlas costs 4 and earns 7, Birch costs 3 and earns 4, "
        "Comet costs 5 and earns 8, and Delta costs 2 and earns 3. We can spend at most 9. Earn as much as possible.",
    ),
)
