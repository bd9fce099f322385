"""OpenTofu and its AWS provider, fetched once from conda-forge, and a moto endpoint for them."""

import fcntl
import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

from botocore.awsrequest import AWSRequest

from cloudctl.sandbox import binaries
from cloudctl.sandbox.loopback import HttpResponse, serve_http
from cloudctl.sandbox.process import tied_to_this_process

TOFU_VERSION = "1.11.5"
PROVIDER_VERSION = "6.46.0"


def _installed():
    cache = binaries.cache_directory()
    prefix = cache / f"opentofu-{TOFU_VERSION}-aws-{PROVIDER_VERSION}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "opentofu.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not prefix.exists():
            with TemporaryDirectory(dir=cache) as scratch:
                script = Path(binaries.__file__).with_name("conda_install.py")
                specs = f"opentofu=={TOFU_VERSION}", f"terraform-provider-aws=={PROVIDER_VERSION}"
                command = tied_to_this_process([sys.executable, "-P", str(script), scratch, *specs])
                subprocess.run(command, check=True, timeout=binaries.FETCH_TIMEOUT_SECONDS)
                # The package files the provider under Terraform's registry, and OpenTofu looks under its own.
                (registry,) = Path(scratch, "prefix/plugins").iterdir()
                registry.rename(registry.with_name(registry.name.replace("terraform.io", "opentofu.org")))
                Path(scratch, "prefix").rename(prefix)
    return prefix


class Tofu:
    """Runs in `directory`, with no settings but these, so it can reach only `endpoint`."""

    def __init__(self, directory, endpoint, region):
        self._directory, self._prefix = directory, _installed()
        self._environment = {
            "HOME": str(directory),
            "PATH": os.defpath,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_REGION": region,
            "AWS_MAX_ATTEMPTS": "2",
            "TF_INPUT": "0",
        }

    def init(self):
        return self("init", f"-plugin-dir={self._prefix / 'plugins'}")

    def __call__(self, verb, *arguments, status=0):
        result = subprocess.run(
            tied_to_this_process([str(self._prefix / "bin/tofu"), verb, "-no-color", *arguments]),
            cwd=self._directory,
            env=self._environment,
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr


def serve_moto():
    """Every service of this process's moto. The sandbox's endpoint has only those that cloudctl calls."""
    from moto.core.botocore_stubber import BotocoreStubber

    lock = threading.Lock()

    def answer(request):
        region, service = re.search(
            r"/([^/]+)/([^/]+)/aws4_request", request.headers["authorization"]
        ).groups()
        # moto chooses its backend by the host's name.
        host = "iam.amazonaws.com" if service == "iam" else f"{service}.{region}.amazonaws.com"
        headers = {name.title(): value for name, value in request.headers.items()} | {"Host": host}
        prepared = AWSRequest(
            request.method, f"https://{host}{request.target}", headers, request.body
        ).prepare()
        with lock:
            status, headers, body = BotocoreStubber().process_request(prepared)
        kept = {name: str(value) for name, value in dict(headers).items() if name.lower() != "content-length"}
        return HttpResponse(status, body.encode() if isinstance(body, str) else body or b"", kept)

    return serve_http(answer)
