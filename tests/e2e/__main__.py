"""`make e2e`: the image and the chart under real kubelets. docs/internals/e2e.md describes it.

This part runs on the host. It installs and builds, runs each scenario in isolation, and cleans up.
"""

import argparse
import fcntl
import os
import signal
import sys
from contextlib import suppress

from cloudctl.model.errors import CloudctlError
from tests.e2e import images, isolation, packages
from tests.e2e.paths import LOGS
from tests.e2e.requirements import why_host_is_unfit
from tests.e2e.steps import step

_LOCK = "/run/lock/cloudctl-e2e.lock"
# Each has its module, and the release that it starts from.
_SCENARIOS = {
    "install": ("tests.e2e.scenario", None),
    "upgrade": ("tests.e2e.upgrade_paused", "0.2.0"),
    "upgrade-0.1.0": ("tests.e2e.upgrade", "0.1.0"),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.e2e")
    parser.add_argument("scenario", nargs="?", choices=_SCENARIOS, help="run only this one")
    chosen = parser.parse_args().scenario
    if reason := why_host_is_unfit():
        print(f"This host cannot run the end-to-end test. {reason}", file=sys.stderr)
        return 2
    os.umask(0o022)  # the cluster runs as another user
    os.environ.pop("KUBEBUILDER_ASSETS", None)  # the kubelet and the API server must be of one version
    with open(_LOCK, "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("The end-to-end test is already running on this host.", file=sys.stderr)
            return 2
        _on_stop_signals(_interrupt)
        try:
            status = _build_and_test([chosen] if chosen else list(_SCENARIOS))
        except (CloudctlError, OSError) as error:
            print(f"FAILED: {error}", file=sys.stderr)
            status = 1
        except KeyboardInterrupt:
            status = 130
        finally:
            _on_stop_signals(signal.SIG_IGN)
            with suppress(OSError):  # the signal may have ended whatever reads the output
                print("==> Clean up", flush=True)
            isolation.clean_up()
    print({0: "Passed.", 1: "Failed.", 130: "Interrupted."}[status])
    if status == 1 and any(LOGS.glob("*")):
        print(f"The cluster's logs are in {LOGS}.")
    return status


def _build_and_test(scenarios: list[str]) -> int:
    isolation.prepare()
    with step("Install the programs"):
        packages.install()
    with step("Make the base image"):
        images.build_base()
    with step("Build the Dockerfile"):
        images.build()
    for scenario in scenarios:
        isolation.prepare()  # each gets a new cluster
        images.export(images.BASE_IMAGE)
        module, release = _SCENARIOS[scenario]
        images.export(images.IMAGE, f"localhost/cloudctl:{images.UPGRADE_TAG}" if release else "")
        if release:
            with step(f"Build the image of {release}"):
                images.build_released(release)
        if isolation.run_isolated(module):
            return 1
    return 0


def _interrupt(*_: object) -> None:
    _on_stop_signals(signal.SIG_IGN)  # a second Ctrl-C must not cut the cleanup short
    raise KeyboardInterrupt


def _on_stop_signals(handler: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


if __name__ == "__main__":
    sys.exit(main())
