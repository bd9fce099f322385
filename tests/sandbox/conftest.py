from contextlib import contextmanager
from functools import cache

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from benchmarks.support.ec2 import ScratchEc2
from tests.support.reacting import reacting, stepped  # noqa: F401

_session = cache(boto3.Session)  # each loads EC2's large model anew


@pytest.fixture
def connect():
    return _client


@cache  # making one costs more than most tests
def _client(server, service="ec2", *, url=None, region=None, timeout=30, access_key="sandbox"):
    return _session().client(
        service,
        endpoint_url=url or server.url,
        region_name=region or server.region,
        aws_access_key_id=access_key,
        aws_secret_access_key="sandbox",
        config=Config(retries={"total_max_attempts": 1}, read_timeout=timeout),
    )


@pytest.fixture(scope="module", params=["moto", "fast"])
def _running_server(request):
    with ScratchEc2(request.param) as server:
        yield server


@pytest.fixture
def server(_running_server):
    _running_server.reset()
    return _running_server


@pytest.fixture
def client(server, connect):
    return connect(server)


@pytest.fixture
def refused():
    """`with refused(code) as error:` expects that error code, and fills `error` with the details."""

    @contextmanager
    def refused(code):
        error = {}
        with pytest.raises(ClientError) as caught:
            yield error
        error.update(caught.value.response["Error"], **caught.value.response["ResponseMetadata"])
        assert error["Code"] == code

    return refused
