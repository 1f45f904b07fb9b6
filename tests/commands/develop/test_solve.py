import os

import pytest

from tests.deployment import vouchline
from tests.llm_server import LLMServer
from tests.processors.solving.writer import ANSWER, HATS, NOT_RED, program, writes

PROGRAM = "{ assign(x, 1..2) } = 1.\r\n% x ≠ 1\r\n:- assign(x, 1).\r\n"


def test_a_program_as_an_editor_saves_it_is_solved_and_drawn(tmp_path):
    (tmp_path / "my plan.lp").write_bytes(PROGRAM.encode("utf-8-sig"))
    done = vouchline("solve", "--program", "my plan.lp", "--unique", "--html", "plan.html", cwd=tmp_path)
    assert (done.returncode, done.stdout.split()) == (0, ["solved", "variable", "value", "x", "2"])
    assert "<td>x<td>2" in (tmp_path / "plan.html").read_text()


def test_a_conflict_is_printed_with_the_undefined_predicate_behind_it(tmp_path):
    (tmp_path / "p.lp").write_bytes(f"{PROGRAM}:- not asign(x, 2). % x is 2 \x1b[2J".encode())
    done = vouchline("solve", "--program", tmp_path / "p.lp")
    assert (done.returncode, done.stdout.startswith("infeasible: undefined: line 4")) == (1, True)
    assert "- x is 2" in done.stdout
    assert "\x1b" not in done.stdout


def test_words_from_standard_input_are_solved_with_the_answers_given():
    with LLMServer(writes(program())) as server:
        text, env = HATS.removesuffix(f"{NOT_RED}.").encode("utf-8-sig"), os.environ | {"OPENAI_BASE_URL": server.url}
        done = vouchline("solve", "-", "--answer", NOT_RED, "--model", "any", "--json", stdin=text, env=env)
    assert (done.returncode, done.json()[0]["assignment"]) == (0, ANSWER)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(PROGRAM.encode("utf-16"), "not UTF-8"), (b"a.\nb c.", "syntax: line 2"), (b"", "is empty"), (None, "p.lp")],
    ids=["utf-16", "syntax", "empty", "missing"],
)
def test_a_file_that_is_no_program_is_bad_input(tmp_path, content, complaint):
    if content is not None:
        (tmp_path / "p.lp").write_bytes(content)
    done = vouchline("solve", "--program", tmp_path / "p.lp")
    assert (done.returncode, complaint in done.stdout + done.stderr, "Traceback" in done.stderr) == (2, True, False)
