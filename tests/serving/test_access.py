from unittest.mock import patch

import pytest

from tests.deployment import here
from tests.serving.served_app import ENVIRONMENT, claims, opened

EVENT = {"amount": 500}


@pytest.fixture(scope="module")
def served():
    with opened(claims()) as found:
        yield found


def routes(served, tag):
    paths = served.ann.get("/openapi.json").json()["paths"]
    return [(method, path) for path in paths for method, told in paths[path].items() if tag in told["tags"]]


def test_only_the_probes_answer_without_a_known_token(served):
    closed = [*routes(served, "asking"), *routes(served, "reviewing"), ("POST", "/mcp"), ("GET", "/openapi.json")]
    for headers in ({}, {"authorization": "Bearer not-a-token-of-this-server"}):
        assert {served.nobody.request(*route, headers=headers).status_code for route in closed} == {401}
    assert [served.nobody.get(path).status_code for path in ("/health", "/ready")] == [200, 200]


def test_a_client_may_not_list_or_rule(served):
    assert {served.shop.request(*route).status_code for route in routes(served, "reviewing")} == {403}
    assert served.shop.get("/app").json()["caller"] == {"name": "shop", "reviews": False, "configures": False}


@pytest.mark.parametrize("path", ["/ask", "/mcp"])
def test_a_body_over_the_limit_is_refused_whether_or_not_it_states_its_length(served, path):
    pieces = [b" " * 100_000] * 10 + [b"1"]
    assert [served.shop.post(path, content=body).status_code for body in (b"".join(pieces), iter(pieces))] == [413, 413]


def test_a_body_at_the_limit_is_read_from_its_chunks(served):
    assert served.shop.post("/ask", content=iter([b'{"amount":', b"5}".rjust(999_990)])).status_code == 200


def test_with_no_tokens_another_origin_or_host_cannot_rule():
    with opened(claims(), tokens=False) as served:
        case, ruling = served.nobody.post("/ask", json=EVENT).json()["case"], {"question": "outcome", "value": "pay"}
        foreign = [{"origin": "http://other.test"}, {"origin": "null"}, {"sec-fetch-site": "same-site"}]
        for headers in (*foreign, {"host": "other.test", "origin": "http://other.test"}):
            for path in (f"/reviews/{case}", "/mcp"):
                assert served.nobody.post(path, json=ruling, headers=headers).status_code == 403
        assert served.nobody.get("/reviews", headers={"host": "other.test"}).status_code == 403
        ruled = served.nobody.post(f"/reviews/{case}", json=ruling, headers={"origin": served.address}).json()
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
