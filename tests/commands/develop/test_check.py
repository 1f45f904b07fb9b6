import re
from pathlib import Path
from xml.etree import ElementTree

from tests.deployment import here

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_check_fails_on_a_warning_and_on_a_note_only_if_strict(loans):
    loans.edit(", timeout=5", "")
    assert [loans.command("check", *flags).returncode for flags in ([], ["--strict"], ["--graph", "a.png"])] == [
        0,
        1,
        2,
    ]
    loans.edit('@outcome.require(otherwise="refuse")', "@app.check")
    done = loans.command("check", "--json")
    assert (done.returncode, [remark["severe"] for remark in done.json()[0]["remarks"]]) == (1, [True, True, False])


def test_the_graph_has_each_part_and_each_read_and_no_edge_passes_behind_a_box(tmp_path):
    for file in ("g.svg", "g.mmd"):
        assert here("check", EXAMPLES / "refunds.py", "--graph", tmp_path / file).returncode == 0
    svg, boxes = ElementTree.parse(tmp_path / "g.svg"), {}
    for box in svg.findall("{*}g[@transform]"):
        boxes[box[1].text] = tuple(map(int, re.findall(r"\d+", box.get("transform"))))
    assert {"amount", "earlier_this_week", "in_time", "by_size_and_fault", "outcome"} < boxes.keys()
    assert len(svg.findall(".//{*}path[@marker-end]")) == (tmp_path / "g.mmd").read_text().count("-->") == 17
    lanes = re.findall(r"(\d+),(\d+) H", (tmp_path / "g.svg").read_text())
    assert lanes
    assert not [x for x, y in lanes for left, top in boxes.values() if int(x) + 8 == left and top <= int(y) <= top + 40]
