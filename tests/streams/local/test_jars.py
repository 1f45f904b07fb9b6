import pytest

from vouchline import VouchlineError
from vouchline.streams.local.jars import JARS, class_path

SMALL = next(jar for jar in JARS if "jackson-annotations" in jar.coordinates)


def test_a_jar_that_was_cut_is_fetched_again_and_a_whole_one_is_not(tmp_path, capsys):
    (tmp_path / SMALL.name).write_bytes(b"PK cut short")
    (path,) = class_path(tmp_path, [SMALL])
    assert SMALL.is_at(path)
    assert "Fetching Apache Kafka" in capsys.readouterr().err
    class_path(tmp_path, [SMALL])
    assert capsys.readouterr().err == ""


def test_a_jar_with_another_sum_is_never_kept(tmp_path):
    with pytest.raises(VouchlineError, match="SHA-256"):
        class_path(tmp_path, [SMALL._replace(sha256="0" * 64)])
    assert not list(tmp_path.rglob("*.jar"))
