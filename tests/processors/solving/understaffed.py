"""Ways to write a problem with too little room, each with a ROOM that is too small and one that is enough."""

ROSTER = "nurse(ann; bob; cy; di). shift(1..21).\n"
ONE_EACH = f"{ROSTER}{{ works(S, N) : nurse(N) }} = 1 :- shift(S).\n"
FREE = f"{ROSTER}{{ works(S, N) }} :- shift(S), nurse(N).\n"
AT_MOST = ":- nurse(N), #count { S : works(S, N) } > ROOM.\n"
WEEK = "nurse(1..4). day(1..7). kind(early; late; night).\n{ works(D, K, N) : nurse(N) } = 1 :- day(D), kind(K).\n"
HOURS = f"{ONE_EACH}hours(S, 12) :- shift(S), S \\ 3 = 0. hours(S, 8) :- shift(S), S \\ 3 > 0.\n"
BINS = "bin(1..6).\n{ put(I, B) : bin(B) } = 1 :- item(I, _).\n:- bin(B), #sum { W, I : put(I, B), item(I, W) } > ROOM."
APART = (
    "talk(1..7). room(a; b). slot(1..ROOM).\n"
    "{ in(T, R) : room(R) } = 1 :- talk(T).\n{ on(T, S) : slot(S) } = 1 :- talk(T).\n"
)

FIVE_EACH = {
    "a count in a constraint": ONE_EACH + AT_MOST,
    "bounds on both sides": f"{ONE_EACH}{{ works(S, N) : shift(S) }} ROOM :- nurse(N).",
    "a set in a constraint": f"{ONE_EACH}:- nurse(N), ROOM + 1 {{ works(S, N) : shift(S) }}.",
    "a negated bound": f"{ONE_EACH}:- nurse(N), not #count {{ S : works(S, N) }} <= ROOM.",
    "a count that is assigned": f"{ONE_EACH}:- nurse(N), C = #count {{ S : works(S, N) }}, C > ROOM.",
    "a helper for the load": (
        f"{ONE_EACH}load(N, C) :- nurse(N), C = #count {{ S : works(S, N) }}.\n:- load(N, C), C > ROOM."
    ),
    "a comparison as the head": f"{ONE_EACH}C <= ROOM :- nurse(N), C = #count {{ S : works(S, N) }}.",
    "a helper for the fault": f"{ONE_EACH}tired(N) :- nurse(N), #count {{ S : works(S, N) }} > ROOM.\n:- tired(_).",
    "guarded by its own atoms": f"{ONE_EACH}:- works(T, N), #count {{ S : works(S, N) }} > ROOM.",
    "guarded by a projection": f"{ONE_EACH}:- works(_, N), #count {{ S : works(S, N) }} > ROOM.",
    "a count as the head": f"{ONE_EACH}#count {{ S : works(S, N) : shift(S) }} <= ROOM :- nurse(N).",
    "covered": f"{FREE}covered(S) :- works(S, _).\n:- shift(S), not covered(S).\n{AT_MOST}",
    "not anybody": f"{FREE}:- shift(S), not works(S, _).\n{AT_MOST}",
    "not exactly one": f"{FREE}:- shift(S), #count {{ N : works(S, N) }} != 1.\n{AT_MOST}",
    "an assigned need": f"{FREE}:- shift(S), C = #count {{ N : works(S, N) }}, C < 1.\n{AT_MOST}",
    "a disjunction": f"{ROSTER}works(S, N); off(S, N) :- shift(S), nurse(N).\n:- shift(S), not works(S, _).\n{AT_MOST}",
    "a constant": f"#const most = ROOM.\n{ONE_EACH}:- nurse(N), #count {{ S : works(S, N) }} > most.",
}

PROGRAMS = {name: (code, 5, 6) for name, code in FIVE_EACH.items()} | {
    "days and kinds": (f"{WEEK}:- nurse(N), #count {{ D, K : works(D, K, N) }} > ROOM.", 5, 6),
    "days worked": (
        f"{WEEK}:- works(D, K, N), works(D, L, N), K < L.\n:- nurse(N), #count {{ D : works(D, _, N) }} > ROOM.",
        5,
        6,
    ),
    "days off": (
        f"{WEEK}:- day(D), nurse(N), 2 {{ works(D, K, N) }}.\noff(D, N) :- day(D), nurse(N), not works(D, _, N).\n"
        ":- nurse(N), #count { D : off(D, N) } < 7 - ROOM.",
        5,
        6,
    ),
    "two on each shift": (f"{ROSTER}2 {{ works(S, N) : nurse(N) }} 3 :- shift(S).\n{AT_MOST}", 10, 11),
    "equal hours": (f"{ONE_EACH}:- nurse(N), #sum {{ 8, S : works(S, N) }} > ROOM.", 44, 48),
    "unequal hours": (f"{HOURS}:- nurse(N), #sum {{ H, S : works(S, N), hours(S, H) }} > ROOM.", 48, 52),
    "a helper for the hours": (
        f"{HOURS}total(N, T) :- nurse(N), T = #sum {{ H, S : works(S, N), hours(S, H) }}.\n:- total(_, T), T > ROOM.",
        48,
        52,
    ),
    "contracts": (
        f"{ONE_EACH}most(ann, 3; bob, 4; cy, 8; di, ROOM).\n:- most(N, M), #count {{ S : works(S, N) }} > M.",
        5,
        6,
    ),
    "few are trained": (
        f"{ONE_EACH}trained(ann; bob).\n:- works(S, N), S > 10, not trained(N).\n{AT_MOST}",
        5,
        6,
    ),
    "a minimum for each": (f"{ONE_EACH}:- nurse(N), #count {{ S : works(S, N) }} < 11 - ROOM.", 5, 6),
    "pigeons": (
        "pigeon(1..14). hole(1..ROOM).\n{ in(P, H) : hole(H) } = 1 :- pigeon(P).\n:- in(P, H), in(Q, H), P != Q.",
        13,
        14,
    ),
    "no three": (
        "guest(1..15). table(1..ROOM).\n{ at(G, T) : table(T) } = 1 :- guest(G).\n"
        ":- at(A, T), at(B, T), at(C, T), A < B, B < C.",
        7,
        8,
    ),
    "rooms and slots": (
        "talk(1..13). room(a; b; c). slot(1..ROOM).\n{ at(T, R, S) : room(R), slot(S) } = 1 :- talk(T).\n"
        "clash :- at(T, R, S), at(U, R, S), T < U.\n:- clash.",
        4,
        5,
    ),
    "a room and a slot, chosen apart": (f"{APART}:- in(A, R), in(B, R), on(A, S), on(B, S), A < B.", 3, 4),
    "a room and a slot, joined by a helper": (
        f"{APART}at(T, R, S) :- in(T, R), on(T, S).\n:- room(R), slot(S), 2 {{ at(T, R, S) }}.",
        3,
        4,
    ),
    "meetings that overlap": (
        "meeting(1..30). room(1..ROOM).\n{ in(M, R) : room(R) } = 1 :- meeting(M).\n"
        ":- in(M, R), in(L, R), M < L, L < M + 12.",
        11,
        12,
    ),
    "bins": (f"item(I, 3 + I \\ 5) :- I = 1..25.\n{BINS}", 20, 23),
    "large items": (f"item(I, 34 + I) :- I = 1..13.\n{BINS}", 100, 130),
    "bins that are opened": (
        "item(1..21). bin(1..8).\n{ open(B) : bin(B) } ROOM.\n{ put(I, B) : bin(B) } = 1 :- item(I).\n"
        ":- put(I, B), not open(B).\n:- bin(B), #sum { 1, I : put(I, B); -4 : open(B) } > 0.",
        5,
        6,
    ),
}


def job(code, **more):
    return {"pieces": [{"code": code}], "data": {}, "decides": ["assign", 2], "unique": False, "seconds": 60} | more


def too_small(name):
    code, room, _ = PROGRAMS[name]
    return code.replace("ROOM", str(room))
