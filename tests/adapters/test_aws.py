import gc
import json
import threading
import weakref
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from cloudctl.aws.batches import Call, CallBatch, RefusedResources, ZonedResource
from cloudctl.aws.ec2 import Ec2
from cloudctl.aws.service_model import trimming_loader
from cloudctl.aws.session import AwsSession, find_region
from cloudctl.config.schema import AwsConfig
from cloudctl.model import errors
from cloudctl.runtime.gate import Gates, closed_gate, open_gate
from cloudctl.runtime.rate_limit import RateLimiter
from cloudctl.runtime.telemetry import Metrics
from cloudctl.runtime.worker import Retry
from tests.support.clock import FakeClock
from tests.support.metadata import MetadataServer


def connect(gate=open_gate, metrics=None, **settings):
    clock = FakeClock()
    session = AwsSession(AwsConfig.model_validate(settings), metrics or Metrics(), clock)
    return Ec2(session, Gates(gate, gate), RateLimiter(5, 50, clock), clock)


def test_an_empty_list_is_never_sent(ec2):
    (instance,) = ec2.launch(tags={"Name": "kept"})
    client = connect()
    for call in (lambda: client.delete_tags([instance], []), lambda: client.instances_by_id([])):
        with pytest.raises(ValueError, match="everything"):
            call()
    assert client.instances_matching("instance-id", []) == []
    assert (ec2.count(), ec2.tags(instance)) == (0, {"Name": "kept"})


def test_a_filter_value_is_no_wildcard(ec2):
    (instance,) = ec2.launch()
    name = ec2.describe(instance)["private_dns_name"]
    assert [each.id for each in connect().instances_matching("private-dns-name", [name])] == [instance]
    assert connect().instances_matching("private-dns-name", ["*", name[:-1] + "?"]) == []


def test_follows_empty_pages_and_sees_managed_instances(ec2):
    ids = ec2.launch(4) + ec2.launch(managed=True)
    ec2.faults.empty_pages = True
    assert sorted(each.id for each in connect().instances_matching("instance-id", ids)) == sorted(ids)
    assert ec2.count() > 1


@pytest.mark.parametrize(
    ("code", "kind", "attempts", "counted", "throttles"),
    [
        ("RequestLimitExceeded", errors.Throttled, 3, 3, 3),
        ("InternalError", errors.Unavailable, 3, 3, 0),
        ("RequestTimeout", errors.Unavailable, 3, 3, 0),
        ("SomethingNew", errors.Refused, 1, 1, 0),
        ("UnauthorizedOperation", errors.Denied, 1, 1, 0),
        ("AuthFailure", errors.Unauthenticated, 1, 1, 0),
        ("InvalidInstanceID.NotFound", errors.NotFound, 1, 0, 0),
    ],
)
def test_errors_are_classified_retried_and_counted(ec2, code, kind, attempts, counted, throttles):
    metrics, action = Metrics(), "DescribeInstances"
    ec2.faults.fail(action, code)
    with pytest.raises(kind):
        connect(metrics=metrics).instances_by_id(ec2.launch())
    value = metrics.registry.get_sample_value
    assert ec2.count() == value("cloudprovider_aws_api_request_duration_seconds_count", {"request": action})
    assert ec2.count() == attempts
    assert value("cloudprovider_aws_api_request_errors_total", {"request": action}) == counted
    assert value("cloudprovider_aws_api_throttled_requests_total", {"operation_name": action}) == throttles


def read_as_a_batch(client, ids):
    work = [(Call(client.instances_by_id), list(map(ZonedResource, ids)))]
    return CallBatch(RefusedResources()).run(work, ids_per_call=1, max_calls=1)


def read_and_retry(client, ids):
    try:
        return client.instances_by_id(ids)
    except errors.ApiError as error:
        return Retry(error)


@pytest.mark.parametrize("read", [read_as_a_batch, read_and_retry])
@pytest.mark.parametrize("code", ["InternalError", "RequestLimitExceeded", "InvalidInstanceID.NotFound"])
def test_a_failed_call_keeps_nothing_of_its_batch_until_a_collection(ec2, read, code):
    client, ids = connect(), ec2.launch()
    ec2.faults.fail("DescribeInstances", code)

    def reconcile():
        batch = set(ids)
        return weakref.ref(batch), read(client, ids)

    gc.disable()
    try:
        batch, _result = reconcile()
        assert ec2.count() > 0
        assert batch() is None
    finally:
        gc.enable()


def test_a_closed_gate_stops_every_write(ec2):
    (instance,), client = ec2.launch(), connect(closed_gate)
    for write in (
        lambda: client.create_tags([instance], {"a": "b"}),
        lambda: client.delete_tags([instance], ["a"]),
        lambda: client.terminate(instance),
    ):
        with pytest.raises(errors.WriteRefused):
            write()
    assert client.instances_by_id([instance])[0].state == "running"
    assert ec2.writes() == []


def test_a_role_is_assumed_once_and_then_used(ec2):
    client, ids = connect(roleArn=f"arn:aws:iam::{ec2.account_id}:role/cloudctl"), ec2.launch()
    client.instances_by_id(ids)
    client.instances_by_id(ids)
    assume, *reads = ec2.calls
    assert (assume.action, len(reads)) == ("AssumeRole", 2)
    assert assume.access_key not in {call.access_key for call in reads}


def test_the_external_id_is_sent(ec2):
    role, ids = f"arn:aws:iam::{ec2.account_id}:role/cloudctl", ec2.launch()
    ec2.faults.required_external_id = "agreed"
    assert len(connect(roleArn=role, externalId="agreed").instances_by_id(ids)) == 1
    with pytest.raises(errors.Unauthenticated, match="AccessDenied"):
        connect(roleArn=role).instances_by_id(ids)


def test_a_role_that_cannot_be_assumed_says_nothing_about_the_resource(ec2):
    ec2.faults.fail("AssumeRole", "AccessDenied")
    with pytest.raises(errors.Unauthenticated, match="AssumeRole: AccessDenied"):
        connect(roleArn=f"arn:aws:iam::{ec2.account_id}:role/cloudctl").terminate(ec2.launch()[0])


def test_credentials_that_appear_later_are_used(ec2, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    client, ids = connect(), ec2.launch()
    with pytest.raises(errors.Unauthenticated, match="no AWS credentials"):
        client.instances_by_id(ids)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "late")
    assert len(client.instances_by_id(ids)) == 1


@pytest.mark.parametrize("service", ["autoscaling", "ec2", "sqs", "sts", "sso", "sso-oidc", "signin"])
def test_trimming_loses_no_endpoint_of_a_service_that_is_called(service):
    loader = trimming_loader()
    prefix = loader.load_service_model(service, "service-2")["metadata"]["endpointPrefix"]
    whole = json.loads(Path(loader.BUILTIN_DATA_PATH, "endpoints.json").read_text())

    def of_service(endpoints):
        return [{**each, "services": each["services"].get(prefix)} for each in endpoints["partitions"]]

    assert of_service(loader.load_data("endpoints")) == of_service(whole)


def test_where_the_region_comes_from(monkeypatch, tmp_path):
    assert find_region(AwsConfig()) is None
    (tmp_path / "profile").write_text("[default]\nregion = eu-west-1\n")
    with MetadataServer("i-0123456789abcdef0", "us-west-2-lax-1a", "us-west-2") as metadata:
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url)
        for name, value, region in (
            ("AWS_EC2_METADATA_DISABLED", "false", "us-west-2"),
            ("AWS_CONFIG_FILE", str(tmp_path / "profile"), "eu-west-1"),
            ("AWS_DEFAULT_REGION", "eu-west-2", "eu-west-2"),
            ("AWS_REGION", "eu-west-3", "eu-west-3"),
        ):
            monkeypatch.setenv(name, value)
            assert find_region(AwsConfig()) == region
    assert find_region(AwsConfig.model_validate({"region": "sa-east-1"})) == "sa-east-1"


@pytest.mark.parametrize("source", ["web identity", "no such process", "garbled process"])
def test_a_broken_source_of_credentials_is_an_error_of_ours(ec2, monkeypatch, tmp_path, source):
    profile = {
        "web identity": f"role_arn = arn:aws:iam::{ec2.account_id}:role/a\n"
        f"web_identity_token_file = {tmp_path}/absent",
        "no such process": f"credential_process = {tmp_path}/absent",
        "garbled process": "credential_process = echo hello",
    }[source]
    (tmp_path / "profile").write_text(f"[default]\n{profile}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "profile"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(errors.ApiError, match=r"absent|JSONDecodeError"):
        connect().instances_by_id(ec2.launch())


def test_a_token_that_cannot_be_sent_is_not_quoted(ec2, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hush\n")
    with pytest.raises(errors.ApiError, match="line break") as raised:
        connect().instances_by_id(ec2.launch())
    assert "hush" not in str(raised.value)


@pytest.fixture
def not_aws():
    """The address of a web server that answers everything with a page, as a proxy may."""

    class Page(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<html><body>Please sign in.</body></html>")

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client._session.identity(),
        lambda client: client.instances_matching("private-dns-name", ["a"]),
        lambda client: client.create_tags(["i-0123456789abcdef0"], {"a": "b"}),
        lambda client: client.terminate("i-0123456789abcdef0"),
    ],
    ids=["identity", "search", "tag", "terminate"],
)
def test_a_page_that_is_not_from_aws_is_neither_an_empty_list_nor_a_success(not_aws, call):
    with pytest.raises(errors.Unavailable):
        call(connect(region="us-east-1", endpointUrl=not_aws))
