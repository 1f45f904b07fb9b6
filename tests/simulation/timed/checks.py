"""Telling the model what each transaction has published, and what must hold of all cases together."""

import json
from collections import Counter, defaultdict
from datetime import datetime

from tests.processors.audit.all_versions import AllVersions
from tests.simulation.checks import traces_on
from tests.simulation.timed.apps import REFUNDS, ROUTED
from vouchline.processors.audit.verify import verify
from vouchline.schemas import avro, chain


def _place(outcome):
    return tuple(outcome["origin"][name] for name in ("topic", "partition", "offset"))


def _millis(text):
    return text and round(1000 * datetime.fromisoformat(text).timestamp())


class Watcher:
    """Follows the topics. `sent` has the model's case for the place of each event, and `editions` is by version."""

    def __init__(self, log, sent, editions):
        self._log, self._sent, self._editions = log, sent, editions
        self._read, self._causes = Counter(), defaultdict(list)
        self.by_id, self.decisions = {}, defaultdict(list)
        self.outcomes, self.joined = defaultdict(list), []

    def _new(self, short):
        records = self._log.read(short)[self._read[short] :]
        self._read[short] += len(records)
        return [record for record in records if record.value or short == "reviews"]

    def look(self, now):
        trace = {record.key.decode(): record.value for record in self._new("trace")}
        for key, value in trace.items():
            if "/v" in key:
                link = chain.read_link(trace[key.replace("/v", "/")])
                self._note_link(link, json.loads(chain.read_values(value)[1][0]))
        for record in self._new("dead"):
            letter = json.loads(record.value)
            assert letter["kind"] != "emit", letter
            if letter["kind"] == "internal":
                case = self._sent[_place(letter)]
                case.history.append((now, letter["reason"]))
                case.require(case.may_fail(now), "a run has failed without cause")
                case.failed_runs += 1
            else:
                self.outcomes[_place(letter)].append("dead")
        for record in self._new("_skips"):
            self.outcomes[_place(avro.published("skip").decode(record.value))].append("skip")
        self.joined += [avro.published("joined").decode(record.value) for record in self._new("_joined")]
        changed = [self._note_decision(record) for record in self._new("decisions")]
        changed += [self._note_review(record, now) for record in self._new("reviews")]
        for case in changed:
            if not case.is_erased:
                case.judge_review()

    def _note_link(self, link, payload):
        """The first link of a revision states its cause."""
        if link.seq == 0:
            case = next(one for one in self._sent.values() if one.event["secret"] == payload["event"]["secret"])
            case.id, case.began, self.by_id[link.case] = link.case, link.at, case
        elif "cause" in payload:
            self._causes[link.case].append(payload["cause"])
        elif "label" in payload:
            self._causes[link.case].append(payload)

    def _note_decision(self, record):
        decision = json.loads(record.value)
        case, number = self.by_id[decision["case"]], decision["revision"]
        self.decisions[case].append(decision)
        if not number:
            self.outcomes[tuple(json.loads(record.headers["traceparent"]))].append("decided")
        cause = self._causes[case.id].pop(0) if number else {}
        cause = {name: one for name, one in cause.items() if name != "answers"}
        answers = {name: (one["value"], one["by"]) for name, one in decision["answers"].items()}
        case.revise(number, answers, cause, self._editions[decision["version"]], _millis(decision["at"]))
        return case

    def _note_review(self, record, now):
        case = self.by_id[record.key.decode()]
        questions = json.loads(record.value)["questions"] if record.value else {}
        if not case.is_erased:
            shown = {
                name: (_millis(one.get("due")), bool(one["audit"]), "overdue" in one) for name, one in questions.items()
            }
            case.show(shown, now)
        return case


def each_event_has_one_outcome(sent, watcher):
    outcomes = defaultdict(list)
    for place, case in sent.items():
        case.require(len(watcher.outcomes[place]) == 1, f"an event has the outcomes {watcher.outcomes[place]}")
        outcomes[case] += watcher.outcomes[place]
    for case, found in outcomes.items():
        is_dead = case.event["is_poison"] and found == ["dead"]
        case.require(is_dead or Counter(found) == Counter(decided=1, skip=len(found) - 1), f"wrong outcomes: {found}")


def each_label_has_one_outcome(labels, watcher):
    """`labels` has each with its case, by its place. One whose case is dead or erased may wait, or be erased too."""
    joined = Counter((one["case"], one["question"], one["by"], one["kind"], one["value"]) for one in watcher.joined)
    left = Counter()
    for place, (case, label) in labels.items():
        if case.times and not case.is_erased:
            givers = [one["answers"].get(label["question"], {}).get("by") for one in watcher.decisions[case]]
            may_lose = label["kind"] == "ruling" and "human" in givers
            is_refused = watcher.outcomes[place] == ["dead"] and (label["question"] in case.pinned or may_lose)
            case.require(is_refused or watcher.outcomes[place] in ([], ["skip"]), f"{label} has a wrong outcome")
            name = (case.id, label["question"], label["by"], label["kind"], label["value"])
            left[name] += not watcher.outcomes[place]
    for name, count in left.items():
        watcher.by_id[name[0]].require(joined[name] == count, f"the label {name} has not one outcome")


def the_limit_is_kept(cases, watcher):
    """A claim is never given back, so one that a failed or erased run made is spent too."""
    refunds = [[one["answers"].get("refund", {}) for one in decisions] for decisions in watcher.decisions.values()]
    given = sum(any(one.get("value") for one in answers) for answers in refunds)
    assert given <= REFUNDS, "the limit is not kept"
    is_refused = any(one.get("status") == "forced" for answers in refunds for one in answers)
    may_be_spent = any(case.failed_runs or case.is_erased or not case.times for case in cases)
    assert given == REFUNDS or may_be_spent or not is_refused, "a claim is refused though the limit has room"


def only_labels_teach(log, watcher):
    said = defaultdict(dict)
    for label in watcher.joined:
        if label["question"] == "topic" and not watcher.by_id[label["case"]].is_erased:
            said[f"{label['case']}/topic"][label["kind"]] = label["value"]
    wanted = {name: kinds.get("outcome", kinds.get("ruling")) for name, kinds in said.items()}
    lessons = log.compacted("_lessons").items()
    found = {key.decode(): avro.published("lesson").decode(value)["answer"] for (_, key), value in lessons}
    assert found == wanted, "the wrong lessons stand"


def the_overdue_reviews_are_counted(cases, overdue):
    assert overdue == sum(bool(case.overdue) for case in cases if not case.is_erased), "a wrong overdue count"


def the_emitted_teams_are_the_answers(log, cases):
    standing = {key.decode(): json.loads(value)["team"] for key, value in log.latest(ROUTED).items() if value}
    wanted = {case.id: case.value("team") for case in cases if case.value("team") not in (None, "legal")}
    assert standing == wanted, "the wrong teams stand on the emitted topic"


def nothing_is_left_of(cases, log, topics):
    for short in topics:
        held = b"".join(log.compacted(short).values())
        for case in cases:
            case.require(case.event["secret"].encode() not in held, f"a value is still on {short}")


def no_state_is_left_of(cases, log):
    held = b"".join(log.compacted("_state").values())
    for case in cases:
        case.require(case.id.encode() not in held, "the case is still in the state")


def every_trace_replays(log, watcher, apps):
    """A trace that several editions wrote may differ under any one of them, and must replay under them all."""
    traces = traces_on(log)
    manifests = {record.key.decode(): record.value for record in log.read("_catalogs")}
    for case, decisions in watcher.decisions.items():
        if not case.is_erased:
            trace = chain.Trace(case.id, traces[case.id].records, manifests)
            case.require((found := verify(trace, decisions)).ok, f"a trace does not give its decisions: {found}")
            links = [chain.read_link(value) for key, value in trace.records.items() if "/v" not in key]
            is_mixed = len({link.version for link in links}) > 1
            if not (is_mixed and case.event["is_poison"]):
                found = apps[decisions[-1]["version"]].replay(trace)
                is_sound = found.ok or (is_mixed and found.status == "code changed")
                case.require(is_sound, f"a trace does not replay: {found}")
                if is_mixed:
                    found = AllVersions(*apps.values()).replay(trace)
                    case.require(found.ok, f"a trace does not replay run by run: {found}")
