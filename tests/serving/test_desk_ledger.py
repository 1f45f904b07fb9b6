"""Servers agree on the desk's state, through lags, crashes, wrong clocks, compaction and retention."""

import json
import random
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from vouchline.serving.desk import leases
from vouchline.serving.desk.ledger import Ledger
from vouchline.serving.desk.records import encode
from vouchline.serving.desk.store import HOUR, DeskStore

CASES, PEOPLE = ("0-a", "0-b"), ("ann", "bob", "cy")


class Crash(Exception):
    pass


class Server(DeskStore):
    """The real store, on a topic in memory. Others may act between its reading and its writing."""

    def __init__(self, world):
        super().__init__()
        self.world, self.read_to = world, 0
        self.skew = world.random.randint(-HOUR, HOUR) if world.has_skew else 0

    def now(self):
        return self.world.time + self.skew

    def read(self, end):
        """Returns the keys of the claims that stood."""
        records = [record for record in self.world.topic if self.read_to <= record[0] < end]
        self.read_to = max(self.read_to, end)
        return [record[1] for record in records if self._ledger.take(*record)]

    def catch_up(self):
        self.read(self.world.random.randint(self.read_to, self.world.end))

    def _append(self, key, value):
        world, case = self.world, key.partition("/")[0]
        basis = self._ledger.standing(case).key
        world.others_act(self)
        should_stand = world.last.get(case, ("",))[0] == basis  # the naive model: compare and set
        if should_stand:
            world.last[case] = key, value
        world.write(key, value)
        if world.random.random() < 0.1:
            raise Crash
        stood = key in self.read(world.end)
        assert stood == should_stand or world.has_retention
        world.losses += not stood
        return stood

    def _remove(self, keys):
        for key in keys:
            if self.world.random.random() < 0.8:
                self.world.write(key, None)


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.has_skew, self.has_retention = seed % 2, seed % 3 == 0
        self.topic, self.end, self.start, self.time = [], 0, 0, 10 * HOUR
        self.last, self.told, self.busy, self.losses = {}, {}, [], 0
        self.servers = [Server(self) for _ in range(3)]

    def write(self, key, value):
        self.topic.append((self.end, key, value))
        self.end += 1

    def others_act(self, server):
        self.busy.append(server)
        while len(self.busy) < len(self.servers) and self.random.random() < 0.4:
            self.act()
        self.busy.pop()

    def act(self):
        choose = self.random.choice
        server = choose([one for one in self.servers if one not in self.busy])
        case, by, tab = choose(CASES), choose(PEOPLE), choose("12")
        hold = partial(leases.hold, by=by, tab=tab)
        others = [partial(leases.release, by=by, tab=tab), partial(leases.skip, by=by)]
        others.append(partial(leases.hand_over, by=by, to=choose(PEOPLE), note="see", due=self.time + 100_000))
        move = choose([hold, hold, hold, *others])
        try:
            with suppress(leases.Taken):
                before, state = self.end, server.change(case, move)
                if move is hold and self.end > before:
                    self.hear(case, by, state.lease.tabs[tab])
        except Crash:
            self.servers[self.servers.index(server)] = Server(self)
        if move is not hold:
            self.told.pop((case, by), None)

    def hear(self, case, by, until):
        """No two reviewers are told that they hold a case at the same time."""
        rivals = [other for (its, other), end in self.told.items() if its == case and other != by and end > self.time]
        assert not rivals or self.has_skew or self.has_retention
        self.told[case, by] = until

    def clean(self):
        """As Kafka does: it compacts a prefix of the log, and drops the tombstones that all have had time to read."""
        end, read = self.random.randint(0, self.end), min(server.read_to for server in self.servers)
        last = {key: offset for offset, key, _ in self.topic if offset < end}
        self.topic = [
            (offset, key, value)
            for offset, key, value in self.topic
            if offset >= end or (last[key] == offset and (value or offset >= read))
        ]
        if self.has_retention:
            self.start = self.random.randint(self.start, self.end)
            self.topic = [record for record in self.topic if record[0] >= self.start]

    def assert_all_agree(self):
        late = Server(self)
        late.read(self.end)
        for server in self.servers:
            server.read(self.end)
            server._ledger.forget_before(self.start)
            assert server.states() == late.states()
        if not self.has_retention:
            assert {case: encode(state) for case, state in late.states().items()} == {
                case: value for case, (_, value) in self.last.items()
            }


def run(seed):
    world = World(seed)
    for step in range(60):
        world.act()
        world.time += world.random.choice([1, 1000, 40_000])
        if world.random.random() < 0.15:
            world.clean()
        if step % 20 == 19:
            world.assert_all_agree()
    return world.losses


def test_every_server_comes_to_the_state_that_one_compare_and_set_would_give():
    assert sum(map(run, range(30))) > 250


def test_a_fold_in_which_the_last_claim_wins_is_caught(monkeypatch):
    first = Ledger.standing
    last = lambda self, case: max(self._claims.get(case, {}).values(), key=lambda one: one.offset, default=None)  # noqa: E731
    monkeypatch.setattr(Ledger, "standing", lambda self, case: last(self, case) or first(self, case))
    with pytest.raises(AssertionError):
        run(2)


def test_the_stored_records_open_whole_and_those_of_a_later_format_are_refused():
    ledger, lines = Ledger(), (Path(__file__).parents[1] / "fixtures/desk-1.jsonl").read_text().splitlines()
    records = [json.loads(line) for line in lines]
    for offset, (key, value) in enumerate(records):
        ledger.take(offset, key, value and json.dumps(value).encode())
    assert {case: json.loads(encode(state)) for case, state in ledger.states.items()} == {
        "0-19b2a1c0de0-1": records[2][1],
        "1-19b2a1c0de7-2": records[5][1],
    }
    assert ledger.visits == {"ann/eu": 1798720000000}
    with pytest.raises(ValueError, match="no format that this release knows"):
        ledger.take(9, "0-a/1/x", b'{"format": 2}')
