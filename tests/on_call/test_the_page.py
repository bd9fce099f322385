"""Every command that the on-call page shows works with that page's roles alone."""
# ruff: noqa: F811

import re
import secrets
import shlex

import pytest

from cloudctl.controllers.retirement.command import request
from cloudctl.kube.access import is_allowed
from cloudctl.kube.credentials import ClusterRef
from cloudctl.kube.transport import Transport
from cloudctl.model.permissions import Access
from cloudctl.runtime.clock import Clock
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.state import pausing
from tests.retirement.conftest import pool, pool_of, stepped  # noqa: F401
from tests.support.on_call_page import PAGE, documented

RBAC = "/apis/rbac.authorization.k8s.io/v1"


def commands_shown():
    text = PAGE.read_text()
    inline = re.findall(r"`cloudctl ([^`]+)`", text)
    return list(dict.fromkeys([*re.findall(r"^cloudctl (.+?)(?: +#.*)?$", text, re.MULTILINE), *inline]))


@pytest.fixture
def on_call(cluster, control_plane):
    """The kubeconfig of someone with the Role in its namespace, and the ClusterRole."""
    name = f"on-call-{secrets.token_hex(4)}"
    cluster.request("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": name}})
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
    for kind, path in (("Role", "namespaces/kube-system/role"), ("ClusterRole", "clusterrole")):
        metadata, role = {"name": name}, {"kind": kind, "name": name}
        cluster.request("POST", f"{RBAC}/{path}s", {"metadata": metadata, "rules": documented(kind)["rules"]})
        binding = {"metadata": metadata, "roleRef": role, "subjects": subjects}
        cluster.request("POST", f"{RBAC}/{path}bindings", binding)
    kubeconfig = control_plane.write_kubeconfig(cluster.service_account_token("default", name))
    wait_for(lambda: may(kubeconfig, "list", "nodes") and may_patch(kubeconfig, "pause"), "the rights")
    return kubeconfig


def may(kubeconfig, verb, resource, **where):
    transport = Transport(ClusterRef(str(kubeconfig)), Clock())
    return is_allowed(transport, Access(verb=verb, group="", resource=resource, **where))


def may_patch(kubeconfig, part):
    return may(kubeconfig, "patch", "configmaps", namespace="kube-system", name=f"cloudctl.{part}")


def test_on_call_can_write_nothing_of_the_daemons(on_call):
    assert [part for part in ("state", "history", "status", "config") if may_patch(on_call, part)] == []


def test_every_command_works_while_a_roll_is_stalled(pool, on_call, cloudctl, monkeypatch):
    pool.group.publish_image("v2", "never-joins")
    pool.first.add_pod("web")
    pool.first.ask()
    pool.lead(replacementTimeout="30s", others={"leaderElection": {"enabled": False}}).run_for(60)
    assert "has not been replaced" in pool.problems()
    monkeypatch.setenv("KUBECONFIG", str(on_call))

    def lead(clock, seconds):
        """The leader gets its turn whenever a command waits for it."""
        pool.leader.follow_pause()
        pool.run_for(pausing.LOOK_PERIOD * 50).leader.publish()

    monkeypatch.setattr(Clock, "sleep", lead)
    monkeypatch.setattr(request, "ANSWER_TIME", 60.0)
    shown, failed = commands_shown(), {}
    assert {"pause", "resume", "status", "history", "explain", "plan", "fleet", "retire"} <= {
        each.split()[0] for each in shown
    }
    # A pause would hold the rest, and a cancel would leave nothing to continue.
    for line in sorted(shown, key=lambda each: (each.startswith(("pause", "resume")), "--cancel" in each)):
        pool.leader.publish()
        node = pool.first if "--continue" in line else pool.old[1]
        result = cloudctl(*shlex.split(line.replace("NODE", node.name)))
        if result.status not in (0, 3) or re.search("403|forbidden|may not", result.out + result.err, re.I):
            failed[line] = result
    assert failed == {}
    assert len(pool.history("retirement-continued")) == 1
    assert not pool.first.asked
    assert pool.history("pause")
