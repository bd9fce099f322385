"""The real daemon."""

from cloudctl.sandbox.daemon_process import wait_for
from tests.on_call.support import CONFIG_MAPS
from tests.retirement.fleet import Fleet

QUICK = {"lifecycle": {"monitorPeriod": "200ms"}, "log": {"level": "debug"}}


def delete_one(fleet):
    node = fleet.add(ready="Unknown")
    fleet.ec2.set_state(node.instance, "terminated")
    wait_for(lambda: not fleet.cluster.node(node.name), "the deletion")
    return node


def test_a_hung_webhook_delays_nothing_and_no_url_shows_anywhere(daemon, cluster, ec2, receivers):
    hung, broken, chat = receivers(), receivers(), receivers()
    hung.hangs, broken.status = True, 404
    webhooks = [hung.webhook(), {"urlEnv": "BROKEN_URL"}, chat.webhook(format="json")]
    # It outlasts the test, so whatever waited for the hung webhook would never go on.
    running = daemon(
        QUICK | {"notifications": {"webhooks": webhooks}},
        environment={"BROKEN_URL": broken.url},
        prelude="import cloudctl.notifications.webhook as it; it.post.__defaults__ = (280.0,)",
    )
    fleet = Fleet(cluster, ec2)
    first = delete_one(fleet)
    wait_for(lambda: hung.requests, "the webhook to hang")
    second = delete_one(fleet)
    assert len(hung.requests) == 1

    wait_for(lambda: "HTTP 404" in str(cluster.request("GET", CONFIG_MAPS)), "the status to name the webhook")
    shown = [running.get("/metrics"), running.get("/readyz"), cluster.request("GET", CONFIG_MAPS)]
    assert running.get("/readyz")[0] == 200
    assert running.terminate() == 0
    assert [each["node"] for each in chat.entries()] == [first.name, second.name]
    assert running.logs("cannot notify; the message is dropped")[0]["webhook"] == "$BROKEN_URL"
    assert "SECRET" not in str(
        [shown, running.output(), chat.bodies, cluster.request("GET", "/api/v1/events")]
    )


def test_a_dry_run_sends_nothing(daemon, cluster, ec2, chat):
    node = Fleet(cluster, ec2).add(ready="Unknown")
    ec2.set_state(node.instance, "terminated")
    running = daemon(QUICK | chat.config(), "--dry-run")
    wait_for(lambda: "delete" in running.output(), "the decision")
    assert running.terminate() == 0
    assert chat.requests == []
