import pytest

from cloudctl.sandbox.daemon_process import wait_for
from tests.commands.conftest import cloudctl, config_file, join  # noqa: F401
from tests.on_call.support import CONFIG_MAPS, QUOTAS
from tests.retirement.fleet import Fleet


@pytest.fixture
def fleet(cluster, ec2):
    return Fleet(cluster, ec2)


@pytest.fixture
def fill_quota(cluster):
    def fill():
        full = {"count/configmaps": "4"}
        cluster.request("POST", QUOTAS, {"metadata": {"name": "tight"}, "spec": {"hard": full}})
        cluster.request("PATCH", f"{QUOTAS}/tight/status", {"status": {"hard": full, "used": full}})
        trial = f"{CONFIG_MAPS}?dryRun=All"
        wait_for(lambda: is_refused(trial), "the quota to take hold")

    def is_refused(path):
        try:
            cluster.request("POST", path, {"metadata": {"name": "trial"}})
        except Exception as error:
            return "exceeded quota" in str(error)
        return False

    yield fill
    cluster.request("DELETE", QUOTAS)
    wait_for(lambda: not is_refused(f"{CONFIG_MAPS}?dryRun=All"), "the quota to go")
