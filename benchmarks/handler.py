"""Runs the AWS Node Termination Handler on a stage, in its queue mode."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.isolation import require_only_loopback
from benchmarks.nodes import REGION
from benchmarks.stage import Stage
from cloudctl.sandbox.daemon_process import isolated_environment
from cloudctl.sandbox.process import Child, tied_to_this_process

TUNED = ("--workers=50", "--kube-api-qps=100", "--kube-api-burst=200")

# It reads no kubeconfig, only a pod's credentials. So it gets a /var/run of its own that holds them.
_AS_IN_A_POD = 'mount --no-mtab --bind "$0" /var/run && exec "$@"'
_CREDENTIALS = "secrets/kubernetes.io/serviceaccount"


@contextmanager
def run_handler(stage: Stage, program: Path, queue_url: str, flags: Sequence[str]) -> Iterator[Child]:
    require_only_loopback()
    handler = [
        str(program),
        "--enable-sqs-termination-draining",
        "--check-tag-before-draining=false",
        "--node-name=bench",
        f"--queue-url={queue_url}",
        f"--aws-region={REGION}",
        f"--aws-endpoint={stage.cloud.url}",
        f"--metadata-url={stage.cloud.url}",
        f"--kubernetes-service-host={stage.plane.address}",
        f"--kubernetes-service-port={stage.plane.port}",
        *flags,
    ]
    with TemporaryDirectory(prefix="cloudctl-bench-") as directory:
        credentials = Path(directory, _CREDENTIALS)
        credentials.mkdir(parents=True)
        (credentials / "token").write_text(stage.plane.daemon_token)
        shutil.copy(stage.plane.certificate, credentials / "ca.crt")
        private = [
            "/usr/bin/env",
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            _AS_IN_A_POD,
            directory,
        ]
        environment = isolated_environment(stage.cloud.environment() | {"HOME": directory})
        stage.begin_run()
        # A new user namespace can undo the tie that Child makes, so it is made again inside.
        process = Child([*private, *tied_to_this_process(handler)], Path(directory, "log"), environment)
        try:
            yield process
        finally:
            process.kill()
