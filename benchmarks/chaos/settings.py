"""The daemons' config, and the public names that the run relies on, spelt out apart from the daemon's."""

from typing import Any

NAME = "chaos"
GRACE_PERIOD = 6.0
CONFIRM_PERIOD = 3.0
# A Node's creation time is cut to whole seconds, which can take one off its grace period.
LONGEST_LAUNCH_LAG = GRACE_PERIOD - 1.2
LONGEST_LIE = CONFIRM_PERIOD - 0.3

CLUSTER_TAG = f"kubernetes.io/cluster/{NAME}"
POOL_LABEL, POOL_TAG = "example.com/pool", "pool"
RACK_TAG, RACK_LABEL = "Rack", "example.com/rack"
STEADY_TAG = "team"
# Those that rules compute.
TIER_TAG, PLACE_TAG, TENANT_TAG, APP_TAG = "Tier", "Place", "Tenant", "App"

MAX_CONCURRENT = 3
GROUP_LABEL = "eks.amazonaws.com/nodegroup"
WORKERS, PINNED, CONTROL_PLANE = "workers", "pinned", "control-plane"
CONTROL_PLANE_LABEL, CONTROL_PLANE_SIZE = "node-role.kubernetes.io/control-plane", 3
UNHEALTHY_CONDITION = "KernelDeadlock"

RETIRE_LABEL = "node-restriction.kubernetes.io/cloudctl-retire"
RETIREMENT_RECORD = "cloudctl/retirement"
INTERRUPTION_RECORD = "cloudctl/interruption"
UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown"
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


def static_tags(revision: int) -> dict[str, str]:
    """From one revision to the next, a value changes, a key leaves and another comes."""
    return {STEADY_TAG: "core", "revision": str(revision % 20), f"budget-{revision % 4}": "yes"}


def daemon_config(
    revision: int, queue_url: str, waits_for_replacement: bool, keeps_leader: bool
) -> dict[str, Any]:
    lease, renew_deadline = ("120s", "110s") if keeps_leader else ("3s", "2500ms")
    tier = {"from": f"{{label:{POOL_LABEL}}}", "case": "upper", "map": {"WEB": "front"}, "default": "back"}
    tenant = {"from": "{namespaceLabel:owner}", "case": "lower", "default": "shared"}
    return {
        "name": NAME,
        "clusterName": NAME,
        "nodeEventualConsistencyGracePeriod": f"{GRACE_PERIOD:g}s",
        "aws": {"tagWritesPerSecond": 20},
        "tagging": {
            "tags": static_tags(revision),
            "fromLabels": {POOL_LABEL: POOL_TAG},
            "toLabels": {RACK_TAG: RACK_LABEL},
            "resources": ["instance", "volume", "networkInterface"],
            "untagOnNodeDelete": True,
            "auditPeriod": "4s",
            "rules": [
                {"tags": {TIER_TAG: tier}},
                {"resources": ["instance"], "tags": {PLACE_TAG: f"{{cluster}}-{{zone}}-{{tag:{TIER_TAG}}}"}},
            ],
        },
        "volumeTagging": {
            "enabled": True,
            "auditPeriod": "4s",
            "rules": [{"tags": {TENANT_TAG: tenant, APP_TAG: "{label:app}"}}],
        },
        "lifecycle": {
            "monitorPeriod": "500ms",
            "confirmPeriod": f"{CONFIRM_PERIOD:g}s",
            # Out of reach, so that the cap cannot cover for another guard.
            "maxMissingDeletions": 10000,
            "outOfServiceTaint": True,
        },
        "initialization": {"enabled": True, "refreshPeriod": "10s"},
        "retirement": {
            "enabled": True,
            "pollPeriod": "1s",
            "maxConcurrent": MAX_CONCURRENT,
            "replacementReadyFor": "0s",
            "waitForReplacement": waits_for_replacement,
            "unhealthyConditions": [{"type": UNHEALTHY_CONDITION, "after": "1s"}],
            "scheduledEvents": True,
            "scanPeriod": "1s",
            "statusChecksAfter": "1s",
            "drainTimeout": "20s",
            "terminateTimeout": "6s",
        },
        "interruptions": {"enabled": True, "queueUrl": queue_url, "drainTimeout": "15s"},
        "leaderElection": {"leaseDuration": lease, "renewDeadline": renew_deadline, "retryPeriod": "500ms"},
        "metrics": {"bindAddress": "127.0.0.1:0"},
        "log": {"format": "json"},
    }
