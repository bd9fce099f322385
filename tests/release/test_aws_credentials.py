"""Each source of AWS credentials works with the models that the image keeps."""

import ast
import hashlib
import json
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import botocore
import pytest

from cloudctl.sandbox.loopback import HttpResponse, serve_http
from release.prune import AWS_SERVICES

ROLE = "arn:aws:iam::123456789012:role/tagger"
PROFILE_KEYS = "aws_access_key_id = from-profile\naws_secret_access_key = dummy\n"
SSO_PROFILE = """
[default]
sso_session = work
sso_account_id = 123456789012
sso_role_name = tagger
[sso-session work]
sso_start_url = http://127.0.0.1:1/start
sso_region = us-east-1
"""


def in_hours(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")


def issue(request):
    """Every service but STS that gives out credentials. The key's name tells what it was asked with."""
    secret = {"secretAccessKey": "dummy", "sessionToken": "dummy"}
    of_role = {"SecretAccessKey": "dummy", "Token": "dummy", "Expiration": in_hours(6)}
    match request.target.partition("?")[0]:
        case "/federation/credentials":
            key = f"sso-{request.headers['x-amz-sso_bearer_token']}"
            expiry = int(time.time() + 3600) * 1000
            answer = {"roleCredentials": {"accessKeyId": key, "expiration": expiry, **secret}}
        case "/token":
            answer = {"accessToken": f"for-{json.loads(request.body)['refreshToken']}", "expiresIn": 3600}
        case "/v1/token":
            answer = {"accessToken": {"accessKeyId": "from-login", **secret}, "expiresIn": 900}
        case "/container":
            answer = {"AccessKeyId": f"container-{request.headers.get('authorization')}", **of_role}
        case "/latest/api/token":
            answer = "session"
        case "/latest/meta-data/iam/security-credentials/":
            answer = "node"
        case "/latest/meta-data/iam/security-credentials/node":
            answer = {"AccessKeyId": f"instance-{request.headers['x-aws-ec2-metadata-token']}", **of_role}
        case _:
            return HttpResponse(404, b"", {})
    return HttpResponse(200, (answer if isinstance(answer, str) else json.dumps(answer)).encode(), {})


@pytest.fixture(scope="module")
def issuer():
    server = serve_http(issue)
    yield f"http://127.0.0.1:{server.port}"
    server.stop()


@pytest.fixture
def write(pruned):
    def write(name, content):
        path = pruned.home / ".aws" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return str(path)

    return write


@pytest.fixture
def identity(pruned, ec2, issuer):
    def identity(config=None, **environment):
        endpoints = {"AWS_REGION": ec2.region, "AWS_ENDPOINT_URL": issuer, "AWS_ENDPOINT_URL_STS": ec2.url}
        return pruned("aws_identity", endpoints | environment, **config or {})

    return identity


@pytest.fixture
def key(identity, ec2):
    """The access key that a call is signed with, in this environment."""

    def key(**environment):
        identity(**environment)
        return ec2.calls[-1].access_key

    return key


def test_the_environment(key):
    assert key(AWS_ACCESS_KEY_ID="from-environment", AWS_SECRET_ACCESS_KEY="dummy") == "from-environment"


def test_a_profile(key, write):
    write("credentials", f"[work]\n{PROFILE_KEYS}")
    assert key(AWS_PROFILE="work") == "from-profile"


def test_a_credential_process(key, write):
    answer = write("answer", {"Version": 1, "AccessKeyId": "from-process", "SecretAccessKey": "dummy"})
    write("config", f"[default]\ncredential_process = /bin/cat {answer}\n")
    assert key() == "from-process"


def test_a_profile_that_assumes_a_role(identity, write):
    write("config", f"[default]\nrole_arn = {ROLE}\nsource_profile = base\n[profile base]\n{PROFILE_KEYS}")
    assert ":assumed-role/tagger/botocore-session-" in identity()


def test_the_configs_role(identity, write):
    write("credentials", f"[default]\n{PROFILE_KEYS}")
    assert identity({"roleArn": ROLE}).endswith(":assumed-role/tagger/cloudctl")


def test_a_web_identity(identity, write, ec2):
    arn = identity(AWS_ROLE_ARN=ROLE, AWS_WEB_IDENTITY_TOKEN_FILE=write("token", "a.web.token"))
    assert ":assumed-role/tagger/" in arn
    assert ec2.count("AssumeRoleWithWebIdentity") == 1


@pytest.mark.parametrize(("hours_left", "wanted"), [(1, "sso-cached"), (-1, "sso-for-refresh")])
def test_sso_and_the_refresh_of_its_token(key, write, hours_left, wanted):
    write("config", SSO_PROFILE)
    token = {"accessToken": "cached", "expiresAt": in_hours(hours_left), "refreshToken": "refresh"}
    client = {"clientId": "c", "clientSecret": "s", "registrationExpiresAt": in_hours(24)}
    write(f"sso/cache/{hashlib.sha1(b'work').hexdigest()}.json", token | client)
    assert key() == wanted


def test_login_lacks_only_the_package_that_its_error_names(identity, pruned, write, issuer):
    """botocore signs a login's refresh with awscrt, which cloudctl does not depend on."""
    write("config", "[default]\nlogin_session = arn:aws:iam::123456789012:user/me\n")
    with pytest.raises(RuntimeError, match=r"botocore\[crt\]"):
        identity()
    write("config", f"[default]\n{PROFILE_KEYS}")
    refreshed = pruned("refresh_login", {"AWS_ENDPOINT_URL": issuer})
    assert refreshed["accessToken"]["accessKeyId"] == "from-login"


def test_a_container(key, issuer):
    uri = f"{issuer}/container"
    assert key(AWS_CONTAINER_CREDENTIALS_FULL_URI=uri, AWS_CONTAINER_AUTHORIZATION_TOKEN="t") == "container-t"


def test_pod_identity(key, issuer, write):
    environment = {
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer}/container",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": write("token", "projected"),
    }
    assert key(**environment) == "container-projected"


def test_instance_metadata(key, issuer):
    environment = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": issuer, "AWS_EC2_METADATA_DISABLED": "false"}
    assert key(**environment) == "instance-session"


def test_the_daemons_services_are_kept_and_no_others(pruned):
    made, available = pruned("aws_services", {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"})
    assert {"ec2", "sts"} <= set(made)
    assert set(available) == AWS_SERVICES


def test_botocore_has_no_source_that_needs_another_service():
    """An upgrade may bring a source of credentials that no test above knows of."""
    root = Path(botocore.__file__).parent
    asked_for = {
        argument.value
        for module in ("credentials.py", "tokens.py")
        for node in ast.walk(ast.parse((root / module).read_text()))
        if isinstance(node, ast.Call) and "client" in ast.unparse(node.func).rpartition(".")[2]
        for argument in node.args
        if isinstance(argument, ast.Constant)
    }
    assert asked_for == {"signin", "sso", "sso-oidc", "sts"}
    assert asked_for <= AWS_SERVICES
