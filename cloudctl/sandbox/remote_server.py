"""Answers `cloudctl sandbox launch` and its like. No EC2 fault applies to these requests."""

import json
from collections.abc import Callable, Mapping, Sequence

from cloudctl.model.errors import CloudctlError
from cloudctl.sandbox.autoscaling import StoredGroup
from cloudctl.sandbox.cluster import ClusterAdmin, ClusterError, Object
from cloudctl.sandbox.ec2.naming import INSTANCE
from cloudctl.sandbox.ec2.world import World
from cloudctl.sandbox.guests import Flaw, Member
from cloudctl.sandbox.interrupter import Interrupter
from cloudctl.sandbox.kubelets import IMAGE_LABEL, Kubelets
from cloudctl.sandbox.loopback import HttpRequest, HttpResponse
from cloudctl.sandbox.remote import GREETING, PREFIX

_FATES = {
    "": "join",
    "never-ready": "join, and never turn Ready",
    "never-joins": "never join",
    "pods-never-start": "join, and never start a pod",
}


class RemoteServer:
    def __init__(
        self,
        cluster: ClusterAdmin,
        ec2: World,
        kubelets: Kubelets,
        group: StoredGroup | None,
        interrupter: Interrupter,
    ) -> None:
        self._interrupter = interrupter
        self._cluster, self._ec2, self._kubelets, self._group = cluster, ec2, kubelets, group
        self._actions: dict[str, Callable[..., list[str]]] = {
            "launch": self._launch,
            "set-state": self._set_state,
            "image": self._image,
            "interrupt": self._interrupt,
        }

    def answer(self, request: HttpRequest) -> HttpResponse | None:
        """None for a request that is EC2's."""
        if not request.target.startswith(PREFIX):
            return None
        if request.method == "GET":
            return _json(200, GREETING)
        try:
            action = self._actions[request.target.removeprefix(PREFIX)]
            return _json(200, {"lines": action(**json.loads(request.body))})
        except CloudctlError as error:
            return _json(400, {"error": str(error)})
        except (KeyError, TypeError, ValueError) as error:
            return _json(400, {"error": f"the sandbox cannot do that: {error!r}"})

    def _launch(self, count: int, labels: Mapping[str, str], never_ready: bool) -> list[str]:
        self._check_labels(labels)
        members = self._kubelets.launch(count, labels=labels, never_ready=never_ready)
        return [_line(each, "running") for each in members]

    def _set_state(self, targets: Sequence[str], state: str) -> list[str]:
        """Changes all of them or none."""
        with self._ec2.lock:
            members = list(dict.fromkeys(map(self._find, targets)))
            for each in members:
                if state != "terminated" and self._ec2.state(each.instance) == "terminated":
                    raise CloudctlError(f"{each.instance} is terminated, which is final.")
            for each in members:
                self._ec2.set_state(each.instance, state)
        return [_line(each, state) for each in members]

    def _interrupt(self, targets: Sequence[str], kind: str, **options: object) -> list[str]:
        """Interrupts all of them or none."""
        interrupt = self._interrupter.kinds[kind]
        with self._ec2.lock:
            members = list(dict.fromkeys(map(self._find, targets)))
            for each in members:
                state = self._ec2.state(each.instance)
                if state != "running" and (kind, state) != ("scale-in", "stopped"):
                    raise CloudctlError(
                        f"{each.instance} is {state}, and only a running instance gets a notice."
                    )
            return [_line(each, interrupt(each.instance, **options)) for each in members]

    def _image(self, name: str, flaw: Flaw) -> list[str]:
        if not self._group:
            raise CloudctlError("this sandbox has no group. Start one with: cloudctl sandbox --group-size 3")
        self._check_labels({IMAGE_LABEL: name})
        fate = _FATES[flaw]
        version = self._group.publish_image(name, flaw)
        return [
            f"Version {version} of the launch template {self._group.name} has the image {name}.",
            f"Its instances will {fate}.",
        ]

    def _find(self, target: str) -> Member:
        # An address can be reused, so a name means the newest instance that has had it.
        for member in reversed(self._kubelets.members()):
            if target in member:
                return member
        if target in self._ec2.backend.ids(INSTANCE):
            return Member("-", target)
        raise CloudctlError(f"the sandbox has no instance with the ID or the Node name {target!r}.")

    def _check_labels(self, labels: Mapping[str, str]) -> None:
        node = {"metadata": {"generateName": "node-", "labels": labels}}
        try:
            self._cluster.request("POST", "/api/v1/nodes?dryRun=All", node)
        except ClusterError as error:
            if error.status != 422:
                raise
            raise CloudctlError(
                f"no Node can have that label: {str(error).partition('invalid: ')[2]}"
            ) from error


def _line(member: Member, state: str) -> str:
    return f"{member.instance}  {member.name}  {state}"


def _json(status: int, body: Object) -> HttpResponse:
    return HttpResponse(status, json.dumps(body).encode(), {"Content-Type": "application/json"})
