"""No answer from AWS, and no source of credentials, can keep a caller waiting for ever."""

import itertools
import os
import time

import pytest

from cloudctl.aws import clients, session
from cloudctl.model import errors
from cloudctl.sandbox.loopback import LoopbackServer
from tests.adapters.test_aws import connect

INSTANCE = "i-0123456789abcdef0"


@pytest.fixture(autouse=True)
def _short_limits(monkeypatch):
    monkeypatch.setattr(clients, "READ_TIMEOUT", 2.0)
    monkeypatch.setattr(session, "CALL_TIMEOUT", 6.0)
    monkeypatch.setattr("cloudctl.aws.pages.MAX_PAGES", 30)


@pytest.fixture
def dripping():
    """`dripping(start)` is the URL of a server that sends `start`, and then ten bytes a second for 20 s."""
    servers = []

    def serve(start):
        def drip(connection):
            connection.recv(65536)
            for data in itertools.chain([start], [b"a"] * 200):
                connection.sendall(data)
                time.sleep(0.1)

        servers.append(LoopbackServer(drip))
        return f"http://127.0.0.1:{servers[-1].port}"

    yield serve
    for server in servers:
        server.stop()


@pytest.mark.ec2("fast")
@pytest.mark.parametrize(
    ("tokens", "says", "calls"), [("same", "the same NextToken twice", 2), ("new", "within 30 pages", 30)]
)
def test_pages_that_never_end(ec2, tokens, says, calls):
    ec2.faults.endless_pages = tokens
    ec2.faults.before_call = lambda _: ec2.count() > 100 and ec2.faults.clear()
    with pytest.raises(errors.Unavailable, match=says):
        connect().instances_by_id(ec2.launch())
    assert ec2.count() == calls


@pytest.mark.parametrize(
    "start",
    [
        pytest.param(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n", id="body"),
        pytest.param(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffff\r\n", id="chunk"),
        pytest.param(b"HTTP/1.1 200 OK\r\nX-Header: ", id="headers"),
    ],
)
def test_an_answer_that_drips(dripping, start):
    client, began = connect(region="us-east-1", endpointUrl=dripping(start)), time.monotonic()
    with pytest.raises(errors.Unavailable, match="timeout"):
        client.instances_by_id([INSTANCE])
    assert time.monotonic() - began < 15


def test_a_credential_process_that_hangs_is_ended(monkeypatch, tmp_path):
    process = f"sh -c 'echo $$ > {tmp_path}/pid; exec sleep 20'"
    (tmp_path / "profile").write_text(f"[default]\ncredential_process = {process}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "profile"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(errors.Unauthenticated, match=r"credential_process.*did not end within 2 s"):
        connect(region="us-east-1").instances_by_id([INSTANCE])
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@pytest.fixture
def web_identity(ec2, monkeypatch, tmp_path):
    """As IRSA sets a pod up. The endpoint in the environment is dead, so only the config's can answer."""
    (tmp_path / "token").write_text("a token")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_ROLE_ARN", f"arn:aws:iam::{ec2.account_id}:role/irsa")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")


@pytest.mark.usefixtures("web_identity")
@pytest.mark.parametrize("setting", ["serviceEndpoints", "endpointUrl"])
def test_a_web_identity_uses_our_sts_endpoint(ec2, setting):
    value = ec2.url if setting == "endpointUrl" else {"sts": ec2.url, "ec2": ec2.url}
    assert len(connect(**{setting: value}).instances_by_id(ec2.launch())) == 1
    assert [call.action for call in ec2.calls] == ["AssumeRoleWithWebIdentity", "DescribeInstances"]


@pytest.mark.usefixtures("web_identity")
def test_a_web_identity_has_our_timeout_and_makes_one_attempt(ec2):
    ec2.faults.hang("AssumeRoleWithWebIdentity", seconds=20)
    with pytest.raises(errors.Unavailable, match="timeout"):
        connect(endpointUrl=ec2.url).instances_by_id(ec2.launch())
    assert [call.action for call in ec2.calls] == ["AssumeRoleWithWebIdentity"]
