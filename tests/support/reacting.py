"""A cluster that reacts. A conftest imports the `reacting` fixture, which works beside `rig` and `daemon`."""

from contextlib import ExitStack

import pytest

from benchmarks.support.workloads import Workloads, count_ready
from cloudctl.sandbox.daemon_process import wait_for
from cloudctl.sandbox.group import InstanceGroup
from cloudctl.sandbox.kubelets import Kubelets
from cloudctl.sandbox.objects import ready_status
from cloudctl.sandbox.reactor import Reactor
from cloudctl.sandbox.workload_controllers import WORKLOADS, WorkloadControllers

CLUSTER_NAME = "prod"


class Reacting:
    """The methods that add something return once it has taken effect."""

    def __init__(self, control_plane, cluster, ec2, stack):
        self.cluster, self.ec2 = cluster, ec2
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
        self.reactor = stack.enter_context(Reactor(cluster, self.kubelets, self.errors.append))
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

    def add_group(self, size, name="workers", **options):
        group = InstanceGroup(self.ec2, self.kubelets, name, size, **options)
        self.reactor.groups.append(group)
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
        self.wait_for(lambda: not self.reactor.step(), "the stand-ins to come to rest", interval=0)

    def wait_for(self, condition, what, **options):
        """Fails at once if a stand-in has failed or a controller has exited."""

        def checked():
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
