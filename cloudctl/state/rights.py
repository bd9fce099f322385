"""The rights that the daemon needs for its state, and what else can keep that from being written."""

from collections.abc import Iterable, Iterator

from cloudctl.kube.access import is_allowed
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import ApiError, NotFound
from cloudctl.model.permissions import Access
from cloudctl.runtime.gate import open_gate
from cloudctl.state.documents import PARTS, TRIAL, Documents, Installation


def state_access(where: Installation) -> list[Access]:
    """It can only read the pause, so no fault of its own can lift one."""
    verbs = dict.fromkeys(PARTS, ("get", "create", "patch")) | {"pause": ("get",), TRIAL: ("create", "patch")}
    return [
        Access(verb, "configmaps", namespace=where.namespace, name=where.config_map(part))
        for part in verbs
        for verb in verbs[part]
    ]


def refused_writes(transport: Transport, where: Installation, parts: Iterable[str]) -> Iterator[str]:
    """Why each of these ConfigMaps cannot be written, though RBAC lets this identity write it."""
    for part in parts:
        access = Access("patch", "configmaps", namespace=where.namespace, name=where.config_map(part))
        try:
            if all(is_allowed(transport, each) for each in (access, access._replace(verb="create"))):
                Documents(transport, where).try_writing(part, open_gate)
        except NotFound:
            pass  # there is no such namespace yet
        except ApiError as error:
            yield where.unwritable(part, error)
