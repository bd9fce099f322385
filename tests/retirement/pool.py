"""An Auto Scaling group with kubelets, and a leader that rolls it, on one fake clock."""

from cloudctl.reports.history import history_entries
from tests.retirement.fleet import Fleet, Member, config
from tests.retirement.rolls import awaited

BOOT = 20
SHIELD = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


class RolledPool:
    def __init__(self, stepped, rig, size=3, **group):
        self.stepped, self.ec2, self._rig = stepped, stepped.ec2, rig
        self.fleet = Fleet(stepped.cluster, stepped.ec2)
        self.group = stepped.add_group(size, **group)
        stepped.kubelets.boot_time = BOOT
        self.old = self.members()
        self.first = self.old[0]

    def members(self):
        """Those that count towards the desired size."""
        return [Member(self.fleet, *each) for each in self.group.members]

    def new(self):
        old = {each.instance for each in self.old}
        return [each for each in self.members() if each.instance not in old]

    def lead(self, others=None, **retirement):
        """Starts a leader, which succeeds the last one."""
        self.config = config(**retirement) | {"tagging": {"enabled": False}} | (others or {})
        return self.fail_over()

    def fail_over(self):
        self.leader = self._rig(self.config, clock=self.stepped.clock)
        return self.run_for(0)

    def run_for(self, seconds, step=10):
        self.stepped.run_for(seconds, self.leader, step=step)
        return self

    def run_until(self, condition, step=10, steps=40):
        for _ in range(steps):
            if condition():
                return self
            self.run_for(step, step)
        raise AssertionError(f"it did not get there: {self.notes()}")

    def finish(self, *nodes):
        return self.run_until(
            lambda: all(each.state == "terminated" for each in nodes) and not self.awaited()
        )

    def awaited(self):
        return awaited(self.leader)

    def state_of(self, member):
        return self.group.states().get(member.instance)

    def calls(self, action):
        """Those that AWS accepted."""
        return [call for call in self.ec2.calls if call.action == action and not call.error]

    def notes(self):
        return self.leader.loops["retirement"].notes()[0]

    def problems(self):
        return "\n".join(map(str, self.notes().problems))

    def history(self, action):
        entries = history_entries(self.leader.publish().documents, None) or ()
        return [each["reason"] for each in entries if each["action"] == action]
