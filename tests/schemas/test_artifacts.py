import json
from io import BytesIO

import numpy as np
import pytest

from vouchline import VouchlineError
from vouchline.schemas.artifacts import read_artifact, write_artifact

POINTS = np.arange(6, dtype=np.float16).reshape(2, 3)
WRITTEN = write_artifact({"state": [{"points": POINTS, "count": np.int64(2), "name": "é"}]})


def archive(document, **arrays):
    np.savez(file := BytesIO(), document=np.frombuffer(json.dumps(document).encode(), np.uint8), **arrays)
    return file.getvalue()


def test_arrays_and_json_come_back_as_they_were():
    [state] = read_artifact(WRITTEN)["state"]
    np.testing.assert_array_equal(state.pop("points"), POINTS, strict=True)
    assert state == {"count": 2, "name": "é"}


def test_numpy_alone_reads_it_without_pickle():
    files = dict(np.load(BytesIO(WRITTEN), allow_pickle=False))
    document = json.loads(files["document"].tobytes())
    assert (document["format"], files[document["state"][0]["points"]["$array"]].tolist()) == (1, POINTS.tolist())


@pytest.mark.parametrize("state", [object(), np.array([{}])])
def test_what_would_need_pickle_is_not_written(state):
    with pytest.raises(VouchlineError, match="neither JSON nor an array of numbers"):
        write_artifact({"state": state})


@pytest.mark.parametrize(
    "data",
    [b"", b"{}", WRITTEN[:-1], archive([]), archive({"format": 1, "state": {"$array": "a"}}, a=np.array([{}]))],
    ids=["empty", "no archive", "cut short", "another document", "pickled"],
)
def test_what_is_no_sound_artifact_is_refused(data):
    with pytest.raises(VouchlineError, match="damaged, or no fitted model"):
        read_artifact(data)


def test_no_changed_byte_changes_what_is_read():
    for at in range(len(WRITTEN)):
        try:
            read = read_artifact(WRITTEN[:at] + bytes([WRITTEN[at] ^ 1]) + WRITTEN[at + 1 :])
        except VouchlineError:
            continue
        assert write_artifact(read) == WRITTEN


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(VouchlineError, match="later release"):
        read_artifact(archive({"format": 2}))
