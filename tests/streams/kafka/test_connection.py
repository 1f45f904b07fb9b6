import pytest

from vouchline import VouchlineError
from vouchline.streams.kafka.connection import Connection


def test_properties_are_read_as_editors_save_them_and_secrets_come_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", "a=b$c")
    monkeypatch.delenv("VOUCHLINE_BOOTSTRAP", raising=False)
    file = tmp_path / "client.properties"
    file.write_bytes(b"\xef\xbb\xbf# ours\r\nbootstrap.servers = 127.0.0.1:1\r\n\r\nsasl.password=${env:PASSWORD}\r\n")
    connection = Connection.of(kafka_config=file)
    assert (connection.bootstrap, connection.properties) == ("127.0.0.1:1", {"sasl.password": "a=b$c"})
    assert "a=b" not in repr(connection)
    monkeypatch.setenv("VOUCHLINE_BOOTSTRAP", "127.0.0.1:2")
    assert Connection.of(kafka_config=file).bootstrap == "127.0.0.1:2"
    assert Connection.of("127.0.0.1:3", file).bootstrap == "127.0.0.1:3"


@pytest.mark.parametrize(
    "text, message",
    [
        ("a=1\nsecret\n", "line 2: write each"),
        ("a=${env:NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE"),
        ("colour=red", "colour"),
    ],
)
def test_a_faulty_property_is_named(tmp_path, text, message):
    (tmp_path / "client.properties").write_text(text)
    with pytest.raises(VouchlineError, match=message):
        Connection.of("127.0.0.1:1", tmp_path / "client.properties").producer({})
