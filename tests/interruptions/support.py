"""A fleet with a queue, and leaders that share one fake clock with the hooks."""

import json
import time

from cloudctl.model.timestamps import format_time
from cloudctl.reports.history import history_entries
from cloudctl.sandbox import notices
from tests.retirement.fleet import Fleet
from tests.support.clock import FakeClock

RECORD = "cloudctl/interruption"
NOTICES = "cloudctl_interruption_notices_total"
DRAINS = "cloudctl_interruption_drains_total"
QUIET = {"tagging": {"enabled": False}}


def record_of(member):
    return json.loads(member.annotations.get(RECORD, "null"))


def kinds_on(member):
    return [each["kind"] for each in (record_of(member) or {"notices": []})["notices"]]


def calls(ec2, *actions):
    return [call for call in ec2.calls if call.action in actions]


class World(Fleet):
    def __init__(self, cluster, ec2, rig):
        super().__init__(cluster, ec2)
        self._rig = rig
        self.clock = FakeClock()
        self.queue = ec2.sqs.create_queue()
        ec2.autoscaling.clock = self.clock.monotonic

    def add(self, *arguments, **options):
        member = super().add(*arguments, **options)
        self.clock.catch_up(time.time())  # or a notice could be older than its Node
        return member

    def config(self, others=None, **interruptions):
        section = {"enabled": True, "queueUrl": self.queue.url, **interruptions}
        return {"clusterName": "prod", "interruptions": section, **(others or {})}

    def lead(self, others=None, options=None, **interruptions):
        """Starts a leader, which succeeds the last one and gets the messages that it had in hand."""
        self.queue.expire_visibility()
        self.leader = self._rig(self.config(others, **interruptions), clock=self.clock, **(options or {}))
        return self.leader

    def send(self, make, *arguments, age=0, **options):
        self.queue.send(make(*arguments, time=self.clock.now() - age, **options))

    def spot(self, member, **options):
        self.send(notices.spot, member.instance, **options)

    def scale_in(self, instance, via="eventbridge", **options):
        hook = self.ec2.autoscaling.begin_termination(instance, **options)
        self.send(notices.scale_in, hook, via)
        return hook

    def run_for(self, seconds, step=1.0):
        return self.leader.run_for(seconds, step)

    def counted(self, kind, outcome):
        return self.leader.metric(NOTICES, kind=kind, outcome=outcome)

    def history(self):
        return [each["action"] for each in history_entries(self.leader.publish().documents, None) or ()]

    def problems(self):
        return [str(each) for it in self.leader.loops["interruptions"].notes() for each in it.problems]

    def entries(self, action):
        entries = history_entries(self.leader.publish().documents, None) or ()
        return [each for each in entries if each["action"] == action]

    def interrupted(self):
        """What `status` says of each Node."""
        notes = self.leader.loops["interruptions"].notes()
        return {name: why for each in notes for name, why in each.interrupted.items()}

    def said(self, member, reason):
        return [each["message"] for each in self.cluster.events(member.name) if each["reason"] == reason]

    def outcomes(self):
        counts = {each: self.leader.metric(DRAINS, outcome=each) for each in ("drained", "incomplete")}
        return {outcome: count for outcome, count in counts.items() if count}

    def fall_silent(self, member):
        ready = {"type": "Ready", "status": "Unknown", "lastTransitionTime": format_time(self.clock.now())}
        self.cluster.patch_node(member.name, {"status": {"conditions": [ready]}}, "status")
