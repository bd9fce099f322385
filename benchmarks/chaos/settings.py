"""The daemons' configs, and the public names that the run relies on, spelt out apart from the daemon's."""

from dataclasses import dataclass, replace
from typing import Any

NAME, CLUSTER = "cloudctl", "chaos"

CLUSTER_TAG = f"kubernetes.io/cluster/{CLUSTER}"
POOL_LABEL, POOL_TAG = "example.com/pool", "pool"
RACK_TAG, RACK_LABEL = "Rack", "example.com/rack"
STEADY_TAG, STEADY_VALUE = "team", "core"
# Those that rules compute.
TIER_TAG, PLACE_TAG, TENANT_TAG, APP_TAG = "Tier", "Place", "Tenant", "App"
# Nothing has the label that this one comes from, so the daemon has only its default for it.
OWNER_TAG, DEFAULT_OWNER = "Owner", "nobody"

WORKERS, API, PINNED, STATEFUL, BATCH = "workers", "api", "pinned", "stateful", "batch"
K3S, CONTROL_PLANE = "k3s", "control-plane"
CONTROL_PLANE_LABEL, CONTROL_PLANE_SIZE = "node-role.kubernetes.io/control-plane", 5
UNHEALTHY_CONDITION = "KernelDeadlock"
OUR_HOOK, OTHER_HOOK = "drain", "backup"
WEBHOOK_VARIABLE = "CHAOS_WEBHOOK"

RETIRE_LABEL = "node-restriction.kubernetes.io/cloudctl-retire"
RETIREMENT_RECORD = "cloudctl/retirement"
INTERRUPTION_RECORD = "cloudctl/interruption"
FOREIGN_MARK = "cloudctl/foreign-instance"
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


@dataclass(frozen=True)
class Profile:
    """What a config comes to, in seconds. The defaults are those that the manual promises."""

    name: str
    pace: float  # how many times longer the schedule's gaps are
    rounds: int  # of a seed
    is_least: bool = False
    grace_period: float = 300
    confirm_period: float = 30
    lease: float = 15
    renewal_period: float = 2
    max_concurrent: int = 1
    waits_for_replacement: bool = True
    ready_for: float = 60
    replacement_timeout: float = 900
    drain_timeout: float = 900
    poll_period: float = 15
    unregistered_after: float = 900
    scan_period: float = 60

    @property
    def longest_lie(self) -> float:
        return 0.9 * self.confirm_period

    @property
    def longest_launch_lag(self) -> float:
        """A Node's creation time is cut to whole seconds, which can take one off its grace period."""
        return min(self.grace_period - 1.2, 2 * self.confirm_period)


LEAST = Profile("least config", pace=6, rounds=1, is_least=True, replacement_timeout=90)
TUNED = Profile(
    "short periods",
    pace=1,
    rounds=2,
    grace_period=6,
    confirm_period=3,
    lease=3,
    renewal_period=0.5,
    max_concurrent=4,
    ready_for=0,
    replacement_timeout=15,
    drain_timeout=20,
    poll_period=1,
    unregistered_after=8,
    scan_period=1,
)
UNWAITING = replace(TUNED, name="short periods, no waitForReplacement", waits_for_replacement=False)


# A soak's leader outlives a silent connection, and waits 30 s on it. That alone must not time a drain out.
SOAK_DRAIN_TIMEOUT = 60


def profile_of(seed: int, soaking: bool = False) -> Profile:
    profile = LEAST if seed % 2 == 0 else UNWAITING if seed % 10 == 7 else TUNED
    return (
        replace(profile, drain_timeout=max(profile.drain_timeout, SOAK_DRAIN_TIMEOUT)) if soaking else profile
    )


def static_tags(revision: int) -> dict[str, str]:
    """From one revision to the next, a value changes, a key leaves and another comes."""
    return {STEADY_TAG: STEADY_VALUE, "revision": str(revision % 20), f"budget-{revision % 4}": "yes"}


def daemon_config(revision: int, queue_url: str, profile: Profile, keeps_leader: bool) -> dict[str, Any]:
    config = _least_config(revision, queue_url)
    if not profile.is_least:
        for key, value in _tuning(profile).items():
            config[key] = config.get(key, {}) | value if isinstance(value, dict) else value
    if keeps_leader:
        election = config.get("leaderElection", {})
        config["leaderElection"] = election | {"leaseDuration": "120s", "renewDeadline": "110s"}
    return config


_OWNER = {OWNER_TAG: {"from": "{label:example.com/owner}", "default": DEFAULT_OWNER}}


def _least_config(revision: int, queue_url: str) -> dict[str, Any]:
    """Its only periods are how often tags are audited and when a wait is reported. Neither is a guard."""
    tenant = {"from": "{namespaceLabel:owner}", "case": "lower", "default": "shared"}
    of_volumes = {STEADY_TAG: STEADY_VALUE, TENANT_TAG: tenant, APP_TAG: "{label:app}", **_OWNER}
    return {
        "clusterName": CLUSTER,
        "tagging": {"tags": static_tags(revision), "rules": [{"tags": _OWNER}], "auditPeriod": "1m"},
        "volumeTagging": {"enabled": True, "rules": [{"tags": of_volumes}], "auditPeriod": "1m"},
        "initialization": {"enabled": True},
        "retirement": {"enabled": True, "replacementTimeout": f"{LEAST.replacement_timeout}s"},
        "interruptions": {"enabled": True, "queueUrl": queue_url},
        "unregistered": {"enabled": True, "terminateIn": ["*"]},
        "notifications": {"webhooks": [{"urlEnv": WEBHOOK_VARIABLE, "format": "json"}]},
        "metrics": {"bindAddress": "127.0.0.1:0"},
    }


def _tuning(profile: Profile) -> dict[str, Any]:
    tier = {"from": f"{{label:{POOL_LABEL}}}", "case": "upper", "map": {"WEB": "front"}, "default": "back"}
    return {
        "nodeEventualConsistencyGracePeriod": f"{profile.grace_period}s",
        "aws": {"tagWritesPerSecond": 20},
        "tagging": {
            "fromLabels": {POOL_LABEL: POOL_TAG},
            "toLabels": {RACK_TAG: RACK_LABEL},
            "resources": ["instance", "volume", "networkInterface"],
            "untagOnNodeDelete": True,
            "auditPeriod": "4s",
            "rules": [
                {"tags": {TIER_TAG: tier, **_OWNER}},
                {"resources": ["instance"], "tags": {PLACE_TAG: f"{{cluster}}-{{zone}}-{{tag:{TIER_TAG}}}"}},
            ],
        },
        "volumeTagging": {"auditPeriod": "4s"},
        "lifecycle": {
            "monitorPeriod": "500ms",
            "confirmPeriod": f"{profile.confirm_period}s",
            # Out of reach, so that the cap cannot cover for another guard.
            "maxMissingDeletions": 10000,
            "outOfServiceTaint": True,
        },
        "initialization": {"refreshPeriod": "10s"},
        "retirement": {
            "pollPeriod": f"{profile.poll_period}s",
            "maxConcurrent": profile.max_concurrent,
            "replacementReadyFor": f"{profile.ready_for}s",
            "replacementTimeout": f"{profile.replacement_timeout}s",
            "waitForReplacement": profile.waits_for_replacement,
            "unhealthyConditions": [{"type": UNHEALTHY_CONDITION, "after": "1s"}],
            "scheduledEvents": True,
            "outdatedAfter": "0s",
            "scanPeriod": f"{profile.scan_period}s",
            "statusChecksAfter": "1s",
            "drainTimeout": f"{profile.drain_timeout}s",
            "terminateTimeout": "6s",
        },
        "interruptions": {"drainTimeout": "15s"},
        "unregistered": {"after": f"{profile.unregistered_after}s", "scanPeriod": f"{profile.scan_period}s"},
        "leaderElection": {
            "leaseDuration": f"{profile.lease}s",
            "renewDeadline": f"{profile.lease - profile.renewal_period}s",
            "retryPeriod": f"{profile.renewal_period}s",
        },
    }
