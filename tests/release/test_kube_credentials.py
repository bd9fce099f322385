"""Each way to log in to the API server works with what the image keeps of the `kubernetes` package."""

import ipaddress
import json
import ssl
import time

import pytest
from cryptography import x509

from cloudctl.sandbox.loopback import HttpResponse, LoopbackServer, serve_http
from tests.adapters.kube_support import Certificate, encoded, plugin, write_kubeconfig


def id_token(expires_at):
    claims = encoded(json.dumps({"exp": expires_at}).encode()).rstrip("=")
    return f"e30.{claims}.x"


FRESH, EXPIRED = id_token(int(time.time()) + 86400), id_token(1)


@pytest.fixture(scope="module")
def url():
    """An OIDC issuer, and an API server that answers with the credential that it was sent."""

    def answer(request):
        bodies = {
            "/.well-known/openid-configuration": json.dumps({"token_endpoint": f"{url}/token"}),
            "/token": json.dumps({"id_token": FRESH, "access_token": "a", "refresh_token": "r"}),
            "/version": request.headers.get("authorization", ""),
        }
        return HttpResponse(200, bodies[request.target].encode(), {})

    server = serve_http(answer)
    url = f"http://127.0.0.1:{server.port}"
    yield url
    server.stop()


@pytest.fixture
def answer_to(pruned, url, tmp_path):
    def answer_to(user, **cluster):
        path = write_kubeconfig(tmp_path / "kubeconfig", {"server": url} | cluster, user)
        return pruned("kube_answer", {"OAUTHLIB_INSECURE_TRANSPORT": "1"}, kubeconfig=str(path))

    return answer_to


def test_the_models_are_gone(pruned):
    assert not pruned("has_kubernetes_models")


def test_a_token(answer_to, tmp_path):
    (tmp_path / "token").write_text("from-file")
    assert answer_to({"token": "inline"}) == "Bearer inline"
    assert answer_to({"tokenFile": "token"}) == "Bearer from-file"


def test_an_exec_plugin(answer_to):
    assert answer_to(plugin("answer(token='from-plugin')")) == "Bearer from-plugin"


@pytest.mark.parametrize("token", [FRESH, EXPIRED], ids=["fresh", "expired"])
def test_an_auth_provider(answer_to, url, token):
    config = {"client-id": "c", "client-secret": "s", "refresh-token": "r", "idp-issuer-url": url}
    user = {"auth-provider": {"name": "oidc", "config": config | {"id-token": token}}}
    assert answer_to(user) == f"Bearer {FRESH}"


def test_a_client_certificate(answer_to, tmp_path):
    root = Certificate("root", is_authority=True)
    serving = Certificate("server", root, hosts=[x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    alice = Certificate("alice", root)
    (tmp_path / "serving.pem").write_bytes(serving.pem + serving.key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "serving.pem")
    context.load_verify_locations(cadata=root.pem.decode())
    context.verify_mode = ssl.CERT_REQUIRED

    def answer_with_name(connection):
        with context.wrap_socket(connection, server_side=True) as secure:
            secure.recv(65536)
            [[(_, name)]] = secure.getpeercert()["subject"]
            secure.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {len(name)}\r\n\r\n{name}".encode())

    server = LoopbackServer(answer_with_name)
    user = {"client-certificate-data": encoded(alice.pem), "client-key-data": encoded(alice.key)}
    cluster = {"server": f"https://127.0.0.1:{server.port}", "certificate-authority-data": encoded(root.pem)}
    try:
        assert answer_to(user, **cluster) == "alice"
    finally:
        server.stop()


def test_no_proxy_is_still_understood(pruned):
    settings = {"https": "http://127.0.0.1:1", "no": ".direct.invalid"}
    assert pruned("proxy", server="https://api.direct.invalid", **settings) == ""
    assert pruned("proxy", server="https://api.other.invalid", **settings) == settings["https"]
