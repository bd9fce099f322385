"""A group whose next launches never join, and a leader that looks for them, on one fake clock."""

from cloudctl.controllers.unregistered.streaks import STREAKS, Streaks
from cloudctl.reports.history import history_entries
from tests.retirement.pool import RolledPool

AFTER = 300
TERMINATE = "TerminateInstanceInAutoScalingGroup"
TAGS = {"kubernetes.io/cluster/prod": "owned"}
STATE = "/api/v1/namespaces/kube-system/configmaps/cloudctl.state"


class WatchedPool(RolledPool):
    def watch(self, retirement=None, **settings):
        """Starts a leader. What is launched afterwards is younger than it."""
        unregistered = {"enabled": True, "after": f"{AFTER}s", "terminateIn": ["work*"], **settings}
        others = {"unregistered": unregistered} | ({} if retirement else {"retirement": {"enabled": False}})
        return self.lead(others, **retirement or {})

    def fail_over(self):
        super().fail_over()
        # The real probe lasts a second, and the rig's cache is always current.
        self.list_watch = self.leader.given.informers.nodes._list_watch
        self.list_watch.probe = lambda position: position
        return self.run_for(60, 60)

    def grow(self, count=1, flaw="never-joins"):
        """Returns the new members, once they are in service."""
        if flaw:
            self.group.publish_image("bad", flaw)
        before = self.group.states()
        self.group.desired += count
        self.run_for(20, 10)
        return [each for each in self.members() if each.instance not in before]

    def wait(self, times=1):
        """Until what is being launched has run for `after`, and a scan has seen that."""
        for _ in range(times):
            self.run_for(20, 10).run_for(AFTER + 60, AFTER + 60)
        return self

    def report(self):
        return self.leader.loops["unregistered"].notes()[0]

    def reasons(self):
        return {each.instance_id: each.reason for each in self.report().unregistered}

    def terminations(self):
        return len(self.calls(TERMINATE))

    def counted(self):
        streak = (self.leader.documents.read(STREAKS) or Streaks()).groups.get("workers")
        return list(streak.instance_ids) if streak else []

    def entries(self):
        entries = history_entries(self.leader.publish().documents) or ()
        return [each for each in entries if each["action"] == "terminate-unregistered"]

    def store(self, text):
        body = {"apiVersion": "v1", "kind": "ConfigMap", "data": {STREAKS.key: text}}
        body["metadata"] = {"name": "cloudctl.state", "labels": {"cloudctl/state": "state"}}
        path = f"{STATE}?fieldManager=test&force=true"
        self.fleet.cluster.request("PATCH", path, body, "application/apply-patch+yaml")
