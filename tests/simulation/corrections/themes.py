"""A wrong ruling on a theme's case is corrected while its reviews are being cleared."""

from hypothesis.stateful import rule

from tests import themed_app
from tests.simulation.checks import traces_on
from tests.simulation.cluster import WORKERS
from tests.simulation.themes.machine import WithThemes

WRONG = "nobody"


class WithCorrectedThemes(WithThemes):
    """Its only rulings are wrong, and each is corrected. No case is erased."""

    examples = 1
    steps = 2

    def rule_on_a_review(self):
        pass

    race_a_run = retract = erase = rule_on_a_review

    @rule()
    def slip_and_correct(self):
        self.cluster.settle()
        if themed := [review["id"] for review in self._reviews() if "theme" in review["questions"]["team"]]:
            label = {"id": self.draw(themed), "question": "team"}
            self._produce("labels", label | {"value": WRONG})
            for _ in range(self.draw([2, 4, 6])):
                self._go_on_for_a_second()
            self.shuffle(5)
            self._produce("labels", label | {"value": themed_app.team_of(label["id"]), "kind": "correction"})

    def _go_on_for_a_second(self):
        self.cluster.settle_and_expire()
        for worker in range(WORKERS):
            self.cluster.learn(worker)
        self.now += 1000

    def finish(self):
        if not self.cluster:
            return
        self.slip_and_correct()
        for _ in range(15):
            self._go_on_for_a_second()
        assert not self.log.read("dead"), "there is a dead letter"
        decisions = sorted(self._decisions(), key=lambda one: one["revision"])
        latest = {one["id"]: one["answers"]["team"]["value"] for one in decisions}
        cleared = {one["id"] for one in decisions if one["revision"]}
        assert all(latest[id] != WRONG for id in cleared), "a corrected ruling's answer stands"
        unanswered = {id for id, value in latest.items() if value is None}
        assert {review["id"] for review in self._reviews()} == unanswered, "a reopened case has no review"
        self._check_queues()
        for trace in traces_on(self.log).values():
            if len(trace.records) > 12:
                assert self.app.replay(trace).status == "ok", "a trace does not replay"
