"""`vouchline ask` decides a file in order, with no broker, and accounts for every row."""

import csv
import json

import pytest

from tests.apps import payments
from tests.deployment import here, vouchline

HEADER = "id,customer,asked,delivered,paid,amount,reason\n"
ROWS = [
    "r1,Zoë,2026-04-03T10:00:00,2026-03-20,1250.50,40.25,changed mind\n",
    "r2,Ann,2026-04-04T10:00:00,2026-01-02,2300,1250.50,defective\n",
    "r3,Zoë,2026-04-05T10:00:00,,80,80,wrong item\n",
    "r4,Bob,2026-04-06T10:00:00,2026-04-01,12345678901234567.88,12345678901234567.89,wrong item\n",
    "r5,Zoë,2026-04-07T10:00:00,2026-04-02,15,15,wrong item\n",
]
# By the policy: small; large; not delivered; a cent more than was paid; a third request in a week.
OUTCOMES = [("r1", "refund"), ("r2", "inspect"), ("r3", None), ("r4", "decline"), ("r5", "inspect")]

CSV = HEADER + "".join(ROWS)
EVENTS = [{name: cell or None for name, cell in row.items()} for row in csv.DictReader(CSV.splitlines())]
LINES = [json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS]
SAVED = "\ufeff" + (HEADER.title() + "\n" + "".join(ROWS)).translate(str.maketrans({",": " ;", ".": ",", "\n": "\r\n"}))


@pytest.fixture
def ask(tmp_path):
    def run(name, content):
        raw = content if isinstance(content, bytes) else content.encode()
        if name != "-":
            (tmp_path / name).write_bytes(raw)
        return vouchline("ask", "vouchline.examples.refunds:app", name, stdin=raw * (name == "-"), cwd=tmp_path)

    return run


def outcomes(done):
    return [(decision["id"], decision["answers"]["outcome"]["value"]) for decision in done.json()]


@pytest.mark.parametrize("piped", [False, True], ids=["file", "standard input"])
@pytest.mark.parametrize(
    ("name", "content"),
    [("e.csv", CSV), ("e.csv", SAVED), ("e.jsonl", "\n".join(LINES)), ("e.json", json.dumps(EVENTS, indent=2))],
    ids=["clean", "saved", "lines", "array"],
)
def test_every_form_of_a_file_gives_the_same_decisions_in_order(ask, name, content, piped):
    done = ask("-" if piped else name, content)
    assert (done.returncode, done.stderr, outcomes(done)) == (0, "", OUTCOMES)


def test_a_decision_is_printed_as_the_contract_spells_it(ask):
    (decision,) = ask("-", LINES[0]).json()
    assert decision.keys() == {"format", "case", "id", "revision", "app", "version", "at", "head", "answers"}
    assert decision["answers"]["outcome"].keys() == {"value", "status", "by", "confidence", "reasons"}


def test_each_bad_csv_row_is_reported_by_line_column_and_cause_and_the_rest_are_decided(ask):
    faults = {
        ("2026-03-20", "03/04/2026"): "column delivered: '03/04/2026' is ambiguous",
        ("40.25", '"1,250"'): "column amount: '1,250' is ambiguous",
        ("40.25", "NaN"): "amount: ",
        ("40.25", ""): "amount: ",
        ("Zoe", "Zoë"): "column customer: it is not UTF-8",
    }
    bad = "".join(ROWS[0].replace("Zoë", "Zoe").replace(*fault) for fault in faults)
    done = ask("e.csv", (HEADER + bad + ROWS[1]).encode("cp1252"))
    assert (done.returncode, outcomes(done)) == (2, [("r2", "inspect")])
    for line, (message, cause) in enumerate(zip(done.stderr.splitlines(), faults.values(), strict=True), 2):
        assert message.startswith(f"e.csv, line {line}: {cause}")


def test_each_bad_json_line_is_reported_under_its_own_number(ask):
    done = ask("-", LINES[0] + '\n{"id": oops}\n[]\n' + LINES[1])
    assert (done.returncode, outcomes(done)) == (2, OUTCOMES[:2])
    assert done.stderr.splitlines() == [
        "standard input, line 3: it is not valid JSON: expected value at column 8",
        "standard input, line 4: it must be a JSON object, not an array",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("e.csv", CSV.encode("utf-16"), "e.csv, line 1, column 1: it is not UTF-8"),
        ("-", CSV.replace("paid", "cost"), "standard input, line 1: the header has no column for paid"),
    ],
    ids=["encoding", "header"],
)
def test_a_file_that_cannot_be_used_gives_one_message_and_no_decision(ask, name, content, message):
    done = ask(name, content)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert done.stderr.startswith(f"vouchline ask: {message}")


def test_a_missing_file_is_bad_input(tmp_path):
    done = vouchline("ask", "vouchline.examples.refunds:app", "absent.csv", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, "vouchline ask: cannot read absent.csv: No such file or directory\n")


def test_a_deletion_is_skipped_and_counted_as_the_workers_do(tmp_path):
    (tmp_path / "changes.py").write_text(payments("envelope='debezium'").replace("NAME", "'changes'"))
    row = {"id": "a", "amount": 5}
    changes = [{"op": "d", "before": row, "after": None}, {"op": "c", "before": None, "after": row}]
    (tmp_path / "e.json").write_text(json.dumps(changes))
    done = here("ask", f"{tmp_path}/changes.py:app", tmp_path / "e.json")
    assert (done.returncode, outcomes(done)) == (0, [("a", "pay")])
    assert done.stderr.endswith("e.json: skipped 1 deletion\n")


def test_a_file_with_no_rows_is_remarked_on(tmp_path):
    (tmp_path / "e.csv").write_text(HEADER)
    done = here("ask", "vouchline.examples.refunds:app", tmp_path / "e.csv")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", f"{tmp_path / 'e.csv'} has no rows\n")
