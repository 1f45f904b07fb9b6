from unittest.mock import patch

import pytest

from tests.deployment import here
from tests.serving.doors import ENVIRONMENT, claims, opened

EVENT = {"amount": 500}


@pytest.fixture(scope="module")
def door():
    with opened(claims()) as found:
        yield found


def routes(door, tag):
    paths = door.ann.get("/openapi.json").json()["paths"]
    return [(method, path) for path in paths for method, told in paths[path].items() if tag in told["tags"]]


def test_only_the_probes_answer_without_a_known_token(door):
    closed = [*routes(door, "asking"), *routes(door, "reviewing"), ("POST", "/mcp"), ("GET", "/openapi.json")]
    for headers in ({}, {"authorization": "Bearer not-a-token-of-this-server"}):
        assert {door.nobody.request(*route, headers=headers).status_code for route in closed} == {401}
    assert [door.nobody.get(path).status_code for path in ("/health", "/ready")] == [200, 200]


def test_a_client_may_not_list_or_rule(door):
    assert {door.shop.request(*route).status_code for route in routes(door, "reviewing")} == {403}
    assert door.shop.get("/app").json()["caller"] == {"name": "shop", "reviews": False}


@pytest.mark.parametrize("path", ["/ask", "/mcp"])
def test_a_body_over_the_limit_is_refused_whether_or_not_it_states_its_length(door, path):
    pieces = [b" " * 100_000] * 10 + [b"1"]
    assert [door.shop.post(path, content=body).status_code for body in (b"".join(pieces), iter(pieces))] == [413, 413]


def test_a_body_at_the_limit_is_read_from_its_chunks(door):
    assert door.shop.post("/ask", content=iter([b'{"amount":', b"5}".rjust(999_990)])).status_code == 200


def test_with_no_tokens_another_origin_or_host_cannot_rule():
    with opened(claims(), tokens=False) as door:
        case, ruling = door.nobody.post("/ask", json=EVENT).json()["case"], {"question": "outcome", "value": "pay"}
        foreign = [{"origin": "http://other.test"}, {"origin": "null"}, {"sec-fetch-site": "same-site"}]
        for headers in (*foreign, {"host": "other.test", "origin": "http://other.test"}):
            for path in (f"/reviews/{case}", "/mcp"):
                assert door.nobody.post(path, json=ruling, headers=headers).status_code == 403
        assert door.nobody.get("/reviews", headers={"host": "other.test"}).status_code == 403
        ruled = door.nobody.post(f"/reviews/{case}", json=ruling, headers={"origin": door.address}).json()
        assert ruled["answers"]["outcome"]["reasons"][0].endswith("(local)")


@pytest.mark.parametrize(
    ("host", "reviewers", "complaint"),
    [("0.0.0.0", "", "beyond loopback"), ("", "", "beyond loopback"), ("127.0.0.1", "ann=short", "16 or more")],
)
def test_it_refuses_to_start_before_anything_listens(host, reviewers, complaint, monkeypatch):
    for variable in ENVIRONMENT:
        monkeypatch.setenv(variable, reviewers)
    with patch("socket.create_server", side_effect=AssertionError("it would have listened")):
        done = here("serve", "vouchline.examples.expenses:app", "--no-broker", "--host", host)
    assert (done.returncode, complaint in done.stderr) == (2, True)
