import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks import nab
from tests.deployment import here
from vouchline.processors.app.loading import load_app

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
APPS = sorted(file.name.removesuffix(".cases.jsonl") for file in EXAMPLES.glob("*.cases.jsonl"))


@pytest.mark.parametrize("name", APPS)
def test_an_example_passes_its_cases_draws_no_warning_and_is_in_the_gallery(name):
    for command in ("test", "check"):
        done = here(command, EXAMPLES / f"{name}.py")
        assert done.returncode == 0, done.stdout + done.stderr
    assert f"examples/{name}.py" in (ROOT / "docs/guides/start-from-an-example.md").read_text()


def test_a_case_fails_on_a_field_of_a_solution_that_it_states(tmp_path):
    shutil.copy(EXAMPLES / "shifts.py", tmp_path)
    cases = (EXAMPLES / "shifts.cases.jsonl").read_text()
    (tmp_path / "shifts.cases.jsonl").write_text(cases.replace('"cost": [1]', '"cost": [2]'))
    done = here("test", tmp_path / "shifts.py")
    assert done.returncode == 1
    assert "5 passed, 1 failed" in done.stdout


def test_kyc_finds_a_listed_name_however_it_is_written_and_keeps_it_out_of_the_reasons():
    app = load_app(f"{EXAMPLES}/kyc.py")
    app.knowledge.tell("listed_births", "1980-05-17", about="nobody zoe", source="specification", by="list 7")
    applicant = {"customer": "c1", "applied": "2026-03-02", "born": "1980-05-17", "passport_expires": "2030-01-01"}
    applicant |= {"country": "Ruritania", "monthly_deposits": 0}
    for name in ("Zoë Nobody", "NOBODY, Zoe"):
        answer = app.decide(applicant | {"id": name, "full_name": name})["outcome"]
        assert (answer.value, answer.reasons) == ("refuse", ["not_listed = False (born = ***, listed_births = ***)"])


def series(name, values, *windows):
    times = np.arange(len(values)).astype("datetime64[m]").astype("datetime64[s]")
    return nab.Series(name, times, values, times[np.array(windows, int).reshape(-1, 2)])


def test_the_sensors_app_and_its_twin_alert_at_the_end_of_a_block_with_a_spike_or_a_shift():
    values = np.random.default_rng(0).uniform(-1, 1, 1000)
    values[500] = 3  # in the block 480 to 503
    values[984:] = 0.9  # the last block, which is short
    made_up = series("made up", values)
    assert list(nab.by_app(made_up)) == list(nab.by_twin(made_up)) == [503, 999]


def test_the_nab_score_drops_the_start_and_merges_neighbouring_alerts():
    data = [series("made up", np.zeros(1000), (50, 100), (300, 350), (800, 850))]
    scored = nab.score(data, [np.array([60, 350, 360, 371, 600])])
    assert scored == {"f1": 0.4, "windows": 2, "found": 1, "alerts": 4, "events": 3, "touching": 1}
