import pytest
import urllib3

from benchmarks.support.ec2 import ScratchEc2
from benchmarks.support.proxy import TcpProxy
from tests.support.metadata import MetadataServer


def test_a_silent_proxy_passes_nothing_on_old_or_new_connections():
    with ScratchEc2("fast") as server, TcpProxy(server.port) as proxy:
        http = urllib3.HTTPConnectionPool("127.0.0.1", proxy.port, retries=False)

        def describe(timeout):
            return http.request("POST", "/", body="Action=DescribeTags", timeout=timeout).status

        assert describe(10) == 200
        proxy.go_silent()
        for _ in ("on the kept connection", "on a new one"):
            with pytest.raises(urllib3.exceptions.ReadTimeoutError):
                describe(0.2)
        assert (server.count(), http.num_connections) == (1, 2)
        proxy.resume()
        assert describe(10) == 200


def test_metadata_needs_a_token():
    with MetadataServer("i-01234567", "eu-west-1b", "eu-west-1") as server:

        def get(path, token):
            headers = {"X-aws-ec2-metadata-token": token}
            answer = urllib3.request("GET", f"{server.url}/latest/meta-data/{path}", headers=headers)
            return answer.status, answer.data.decode()

        token_url, ttl = f"{server.url}/latest/api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"}
        token = urllib3.request("PUT", token_url, headers=ttl).data.decode()

        assert urllib3.request("PUT", token_url).status == 400
        assert get("instance-id", "wrong") == (401, "")
        assert get("instance-id", token) == (200, "i-01234567")
        assert get("placement/region", token) == (200, "eu-west-1")
        assert get("placement/availability-zone/", token) == (200, "eu-west-1b")
        assert get("iam/security-credentials/", token) == (404, "")
