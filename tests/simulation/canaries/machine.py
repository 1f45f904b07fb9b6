"""A canary is started, widened, narrowed, promoted and taken back, among crashes, outages, rulings and timers."""

import json
from collections import Counter, defaultdict
from hashlib import sha256

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from tests.simulation.canaries import apps
from tests.simulation.canaries.cluster import CanaryCluster, Lineup
from tests.simulation.checks import traces_on
from tests.simulation.cluster import PARTITIONS, WORKERS
from tests.simulation.machine import Simulation
from tests.simulation.timed.apps import HOUR, MINUTE, SECOND, service
from vouchline.processors.app.app import compiled
from vouchline.processors.audit.verify import read_chain, verify

CUSTOMERS = ["ann", "bob", "cy", "di", "ed", "flo"]
SHARES = [0.3, 0.6, 1.0]


def is_canarys(customer, share):
    """As the manual states it."""
    return int(sha256(f"canary/shop/{customer}".encode()).hexdigest()[:16], 16) / 2**64 < (share or 0)


def _is_kept(name, lineups):
    """Whether every worker would give a case to this version. A canary does not take what a promoted worker began."""
    promoted = next((place for place, one in enumerate(lineups) if one.running.name == "new"), len(lineups))
    is_overtaken = any(one.share for one in lineups[promoted - promoted % WORKERS :])
    return all(name in one.names for one in lineups) and not (name == "new" and is_overtaken)


class WithCanaries(Simulation):
    """All events go to one partition, so their order is known, and every aggregate has one right value."""

    examples = 20
    steps = 10

    cluster = None

    @initialize(seed=st.integers(0, 2**32))
    def start(self, seed):
        service.is_down = False
        self.old, self.new = (apps.Edition(name, counts=seed % 3 != 1) for name in ("old", "new"))
        self.apps = {one.name: apps.deployed(one) for one in (self.old, self.new)}
        self.names = {app.version: name for name, app in self.apps.items()}
        self.lineups = [(self.now, [Lineup(self.old, SHARES[0] if seed % 2 else None)] * WORKERS)]
        """Those of the workers, with the time from which they ran."""
        self.cluster = CanaryCluster(self.lineups[0][1][0], lambda: self.now, self._tick, seed)
        self.log, self.draw = self.cluster.log, self.cluster.random.choice
        self.cluster.split = self.draw([False, True])
        self.cluster.rebalance()
        self.events, self.repeats = {}, 0
        self.shuffle(30)

    def _tick(self):
        self.now += 1

    def close(self):
        service.is_down = False
        if self.cluster:
            self.cluster.close()

    @rule(count=st.integers(1, 20))
    def shuffle(self, count):
        actions = [*[self.send_event, self.work] * 4, self.send_repeat, self.rule_on_a_review, self.rule_on_a_review]
        actions += [self.cluster.settle, self.let_time_pass, self.switch_the_service, self.restart, self.deploy]
        for _ in range(count):
            self._tick()
            self.draw(actions)()

    def send_event(self):
        draw = self.draw
        event = {"id": f"order-{len(self.events)}", "customer": draw(CUSTOMERS), "shop": draw("ab"), "at": self.now}
        event |= {"amount": draw([5, 7, apps.UNSURE]), "about": "plain", "clarity": draw(["clear", "hard"])}
        self.events[event["id"]] = event
        self._produce("events", event)

    def send_repeat(self):
        if self.events:
            self.repeats += 1
            self._produce("events", self.draw(list(self.events.values())))

    def rule_on_a_review(self):
        reviews = [json.loads(review) for review in self.log.compacted("reviews").values()]
        if ids := [review["id"] for review in reviews if "outcome" in review["questions"]]:
            self._produce(
                "labels", {"id": self.draw(ids), "question": "outcome", "value": self.draw(["pay", "inspect"])}
            )

    def _produce(self, short, value):
        self.log.append(self.cluster.topics[short], json.dumps(value).encode(), None, 1)

    def work(self):
        for _ in range(self.draw([1, 3, 8])):
            if busy := self.cluster.busy():
                self.cluster.work(*self.draw(busy), crash=self.draw([None, None, None, "before", "after"]))

    def let_time_pass(self):
        self.now += self.draw([SECOND, 2 * MINUTE, 11 * MINUTE, HOUR])
        self.cluster.sweep(self.draw(range(WORKERS)), self.draw([None, "before", "after"]))

    def switch_the_service(self):
        service.is_down = not service.is_down and self.draw([False, True])

    def restart(self):
        self.cluster.owners[self.draw(range(PARTITIONS + 1))] = self.draw(range(WORKERS))
        self.cluster.restart(self.draw(range(WORKERS)), lose_disk=self.draw([False, False, True]))

    def deploy(self):
        """Now and then it is a rolling one, which has yet to reach some workers."""
        before = self.lineups[-1][1]
        choices = [Lineup(self.old)]
        if all(one.running == self.old for one in before):
            choices += [Lineup(self.old, share) for share in SHARES] * 2
        if before[0].share:
            choices.append(Lineup(self.new))
        chosen = self.draw(choices)
        self.lineups.append((self.now, [self.draw([*[chosen] * 5, one]) for one in before]))
        self.cluster.deploy(self.lineups[-1][1])

    def finish(self):
        if not self.cluster:
            return
        service.is_down = False
        for _ in range(4):  # for a retry, a review's time, and the retry of the run that gives its default
            self.now += apps.REVIEW + MINUTE
            self.cluster.settle_and_expire()
        revisions = defaultdict(list)
        for record in self.log.read("decisions"):
            revisions[json.loads(record.value)["id"]].append(json.loads(record.value))
        self._check_outcomes(revisions)
        traces = traces_on(self.log)
        routed = {key.decode(): value for key, value in self.log.latest(apps.ROUTED).items()}
        for event_id, decisions in revisions.items():
            event, trace = self.events[event_id], traces[decisions[0]["case"]]
            trace.manifests = {app.version: compiled(app).manifest for app in self.apps.values()}
            assert verify(trace, decisions, 10**6).status == "ok", "a decision is not its trace's"
            is_undisturbed = self._check_versions(event, trace)
            self._check_answers(event, decisions, is_undisturbed)
            if is_undisturbed:
                assert self.apps[self.names[decisions[0]["version"]]].replay(trace).status == "ok", "it does not replay"
                emitted = json.loads(routed.get(trace.case) or "{}")
                assert emitted.get("team") == decisions[-1]["answers"]["team"]["value"], "a wrong emit"

    def _check_outcomes(self, revisions):
        assert revisions.keys() == self.events.keys(), "an event was not decided"
        for decisions in revisions.values():
            assert [one["revision"] for one in decisions] == list(range(len(decisions))), "an event was decided twice"
        for letter in (json.loads(record.value) for record in self.log.read("dead")):
            is_refused = "inspect" in letter["reason"] or letter["reason"].startswith("lost: ")
            assert (letter["kind"], is_refused) == ("label", True), letter["reason"]
        firsts = [decisions[0] for decisions in revisions.values()]
        gifts = sum(one["answers"]["gift"]["value"] for one in firsts)
        assert gifts == min(len(firsts), apps.GIFTS), "the limit is not kept"
        counted = Counter()
        for summary in (json.loads(record.value) for record in self.log.read("_summaries")):
            counted["canary" in summary] += sum(tally["cases"] for tally in summary.get("tallies", {}).values())
        assert counted.total() == len(firsts), "the summaries miscount"
        assert counted[True] <= sum("canary" in one for one in firsts), "the summaries miscount"

    def _lineups_between(self, start, end):
        ends = [*(at for at, _ in self.lineups[1:]), self.now + 1]
        spans = zip(self.lineups, ends, strict=True)
        return [one for (at, lineups), until in spans if at <= end and until > start for one in lineups]

    def _check_versions(self, event, trace):
        """Returns whether the case's version was deployed from its sending to its last link."""
        entries = read_chain(trace)
        first, names = entries[0], [self.names[entry.link.version.hex()] for entry in entries]
        allowed = [
            ("new", one.share) if is_canarys(event["customer"], one.share) else (one.running.name, None)
            for one in self._lineups_between(first.link.at, first.link.at)
        ]
        assert (names[0], first.values().get("canary", {}).get("share")) in allowed, "the wrong version began it"
        if stranger := next((entry for entry in entries if entry.link.version != first.link.version), None):
            lineups = self._lineups_between(first.link.at, stranger.link.at)
            assert not _is_kept(names[0], lineups), f"the other version took it over: {names}, {lineups}"
        return _is_kept(names[0], self._lineups_between(event["at"], entries[-1].link.at + HOUR))

    def _check_answers(self, event, decisions, is_undisturbed):
        name = self.names[decisions[0]["version"]]
        first = {question: answer["value"] for question, answer in decisions[0]["answers"].items()}
        last = decisions[-1]["answers"]
        assert first.get("via") == {"old": None, "new": "web"}[name], "another version's questions"
        for question, value in self._counts(event, name).items():
            may_lack = not is_undisturbed or (
                question == "sum" and any("new" not in one.names for one in self._lineups_between(0, self.now))
            )
            assert first[question] == str(value) or (may_lack and first[question] is None), f"a wrong {question}"
        assert last["outcome"]["value"], "a review was left for ever"
        if not is_undisturbed:
            return
        if not any("has queued for over" in reason for reason in last["topic"]["reasons"]):
            assert first["topic"] == (name if event["clarity"] == "hard" else "plain"), "another version's slow path"
        expected = {"s1": ["pay" if name == "old" else "decline"], "timeout": [apps.DEFAULTS[name]]}
        assert last["outcome"]["value"] in expected.get(last["outcome"]["by"], apps.OPTIONS[name]), "a wrong answer"
        assert last["team"]["value"] == f"{name} {last['outcome']['value']}", "another version's dependent"

    def _counts(self, event, name):
        """They are over all events, whichever version decided those."""
        if not self.old.counts:
            return {}

        def within(length, field):
            recent = (one for one in self.events.values() if event["at"] - length < one["at"] <= event["at"])
            return [one["amount"] for one in recent if one[field] == event[field]]

        window = apps.WINDOWS[name]
        counts = {"count": len(within(window, "shop")), "earlier": len(within(window, "customer")) - 1}
        return counts | ({"sum": sum(within(HOUR, "shop"))} if name == "new" else {})
