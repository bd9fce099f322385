"""A cluster that reacts. A conftest imports these fixtures.

`reacting` runs in real time, beside `rig` or `daemon`. `stepped` has no thread, and shares a rig's clock.
"""

import time
from contextlib import ExitStack

import pytest

from benchmarks.support.workloads import Workloads, count_ready
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.sandbox.kubelets import Kubelets
from cloudctl.sandbox.objects import ready_status
from cloudctl.sandbox.reactor import Reactor
from cloudctl.sandbox.workload_controllers import WORKLOADS, WorkloadControllers
from tests.support.clock import FakeClock

CLUSTER_NAME = "prod"


class Reacting:
    """The methods that add something return once it has taken effect."""

    def __init__(self, control_plane, cluster, ec2, stack, clock=None):
        self.cluster, self.ec2, self.clock = cluster, ec2, clock
        self.errors = []
        self.workloads = Workloads(cluster)
        self.kubelets = Kubelets(cluster, ec2, CLUSTER_NAME)
        # The housekeeping controllers would act on what other tests have left in the control plane.
        self.controllers = WorkloadControllers(control_plane, WORKLOADS)
        self._stack = stack
        self.workloads.clear()
        stack.callback(cluster.clear)
        stack.callback(self.workloads.clear)
        stack.callback(control_plane.start_api_server)  # the test may have left it stopped
        monotonic = clock.monotonic if clock else time.monotonic
        self.reactor = Reactor(cluster, self.kubelets, self.errors.append, clock=monotonic)
        if clock:
            ec2.follow(clock)
        else:
            stack.enter_context(self.reactor)
        self.paused = self.reactor.paused
        self.pods, self.ready = self.workloads.pods, self.workloads.ready

    def start_controllers(self):
        """They cost more than all the rest, so they start with the first Deployment unless this is called."""
        if not self.controllers.pids:
            self._stack.enter_context(self.controllers)

    def launch(self, count=1, **options):
        members = self.kubelets.launch(count, **options)
        self.settle()
        return members

    def add_group(self, size, name="workers", *, tags=None, **settings):
        """A full group with the cluster's tag. In real time, it notices and changes at once."""
        delays = {} if self.clock else {"transition_time": 0, "health_check_delay": 0}
        tags = {self.kubelets.cluster_tag: "owned", **(tags or {})}
        group = self.ec2.autoscaling.create_group(name, size, tags=tags, **delays | settings)
        self.settle()
        return group

    def add_deployment(self, name, replicas=1, *, wait=True, **options):
        self.start_controllers()
        self.workloads.add_deployment(name, replicas, **options)
        if wait:
            self.wait_for(lambda: self.ready(name) == replicas, f"{replicas} Ready pods of {name}")

    def add_budget(self, name, **limits):
        def counted():
            status = self.workloads.budget_status(name)
            return status.get("observedGeneration") and status["currentHealthy"] == self.ready(name)

        self.start_controllers()
        self.workloads.add_budget(name, **limits)
        self.wait_for(counted, f"the budget {name} to count its pods")

    def readiness(self, node_name):
        """The status of the Node's Ready condition, or None if there is no such Node."""
        node = self.cluster.node(node_name)
        return node and ready_status(node)

    def record_ready(self, name):
        """A list that grows by the Deployment's count of Ready pods, each time before pods are started."""
        counts = [self.ready(name)]
        self.reactor.observers.append(lambda pods: counts.append(count_ready(pods, name)))
        return counts

    def settle(self):
        """Steps the stand-ins until they have nothing to write. The real controllers keep their own pace."""

        def is_at_rest():
            wrote = self.reactor.step()
            self.check()
            return not wrote

        wait_for(is_at_rest, "the stand-ins to come to rest", interval=0)

    def run_for(self, seconds, *leaders, step=5.0):
        """Moves the fake clock. At each step the leaders and the stand-ins take turns until at rest."""
        end = self.clock.monotonic() + seconds
        self._take_turns(leaders)
        while (left := end - self.clock.monotonic()) > 1e-9:
            self.clock.advance(min(step, left))
            self._take_turns(leaders)

    def _take_turns(self, leaders):
        self.settle()
        for _ in range(200):
            for leader in leaders:
                leader.settle()
            if not self.reactor.step():
                return
            self.settle()
        raise AssertionError("the leaders and the stand-ins are in a hot loop")

    def wait_for(self, condition, what, **options):
        """Fails at once if a stand-in has failed or a controller has exited. A fake clock stands still."""

        def checked():
            if self.clock:  # no thread does it
                self.reactor.step()
            self.check()
            return condition()

        return wait_for(checked, what, **options)

    def check(self):
        self.controllers.check()
        if self.errors:
            raise self.errors[0]


@pytest.fixture
def reacting(control_plane, cluster, ec2):
    with ExitStack() as stack:
        world = Reacting(control_plane, cluster, ec2, stack)
        yield world
        world.check()


@pytest.fixture
def stepped(control_plane, cluster, ec2):
    with ExitStack() as stack:
        world = Reacting(control_plane, cluster, ec2, stack, FakeClock())
        yield world
        world.check()
