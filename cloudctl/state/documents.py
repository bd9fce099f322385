"""Versioned JSON documents in ConfigMaps. This is stored data."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from cloudctl.kube.decoding import Wire, decode
from cloudctl.kube.transport import MERGE_PATCH, Transport
from cloudctl.model.errors import ApiError, Conflict, Denied, Invalid, NotFound, UnreadableState
from cloudctl.runtime.gate import WriteGate

VERSION = 1
PART_LABEL = "cloudctl/state"
# A pause must take hold within seconds, so no request may hang for long.
TIMEOUT = 5.0
TRIES = 5
# The ConfigMaps, by the end of their names, each with what is lost while it cannot be written.
PARTS = {
    "pause": "`pause` and `resume` would fail",
    "status": "the status goes stale",
    "config": "--from-cluster has no current config",
    "history": "the history is not saved",
    "state": 'no Node is deleted on "not found", no retirement that needs a replacement begins, and no '
    "instance that never joined is terminated",
}
# This one is never stored. The daemon may not write the pause, so it tries out a creation under this name.
TRIAL = "trial"
_FIXES: dict[type, str] = {
    Denied: "If that names a quota, raise it. Else grant the rights of the chart's Role",
    Invalid: "If it is immutable, create it again with the same data and without that field",
    NotFound: "Create the namespace, or correct leaderElection.namespace",
}


class Stored(msgspec.Struct, rename="camel", frozen=True, kw_only=True):
    """A later release may add fields within a version. They are ignored."""

    version: int = VERSION


class _Versioned(msgspec.Struct):
    version: int


T = TypeVar("T", bound=Stored)


class Installation(NamedTuple):
    namespace: str
    name: str

    def config_map(self, part: str) -> str:
        # The chart's names hold no dot, so these cannot clash with them.
        return f"{self.name}.{part}"

    def unwritable(self, part: str, error: ApiError) -> str:
        """What to tell the operator."""
        loss = "the first `pause` may fail too" if part == TRIAL else PARTS[part]
        problem = f"cannot write ConfigMap {self.config_map(part)}, so {loss}: {error}"
        return ". ".join(filter(None, (problem, _FIXES.get(type(error)))))

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Document(Generic[T]):
    part: str  # of the ConfigMap's name
    key: str
    kind: type[T]

    def parse(self, text: str, where: Installation) -> T:
        try:
            version = msgspec.json.decode(text, type=_Versioned).version
            if version == VERSION:
                return msgspec.json.decode(text, type=self.kind)
            problem = f"is of version {version}, and this cloudctl reads {VERSION}. Upgrade cloudctl, or"
        except (msgspec.DecodeError, RecursionError) as error:
            problem = f"is malformed ({str(error)[:100]}). Repair it, or"
        # A ConfigMap can hold other documents too, so the advice removes only this key.
        name, patch = where.config_map(self.part), msgspec.json.encode({"data": {self.key: None}}).decode()
        raise UnreadableState(
            f"{self.key} in ConfigMap {name} {problem} remove it: "
            f"kubectl -n {where.namespace} patch configmap {name} -p '{patch}'"
        )


class _Metadata(Wire):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class ConfigMap(Wire):
    metadata: _Metadata
    data: dict[str, str] = {}  # noqa: RUF012
    immutable: bool = False


class Documents:
    """Those of one installation. Each method can raise UnreadableState or an ApiError."""

    def __init__(self, transport: Transport, where: Installation) -> None:
        self.where = where
        self._transport = transport

    def read(self, document: Document[T]) -> T | None:
        return self._content(document, self.get(document.part))

    def update(self, document: Document[T], change: Callable[[T | None], T], gate: WriteGate) -> T:
        """Writes only over the content that `change` was given, so nothing is overwritten unseen."""
        for _ in range(TRIES):
            config_map = self.get(document.part) or self._apply(document.part, gate)
            before = self._content(document, config_map)
            if (after := change(before)) == before:
                return after
            patch = {
                "metadata": {"resourceVersion": config_map.metadata.resource_version},
                "data": {document.key: msgspec.json.encode(after).decode()},
            }
            try:
                self._send("PATCH", document.part, body=patch, content_type=MERGE_PATCH, gate=gate)
            except Conflict:
                continue
            return after
        raise Conflict(f"others keep changing ConfigMap {self.where.config_map(document.part)}")

    def try_writing(self, part: str, gate: WriteGate) -> None:
        """Raises what a write would, by RBAC, a quota or admission. It is a dry run, and stores nothing."""
        self._apply(part, gate, is_trial=True)

    def is_immutable(self, part: str) -> bool:
        return bool((config_map := self.get(part)) and config_map.immutable)

    def get(self, part: str) -> ConfigMap | None:
        try:
            return self._send("GET", part)
        except NotFound:
            return None

    def _content(self, document: Document[T], config_map: ConfigMap | None) -> T | None:
        text = config_map.data.get(document.key) if config_map else None
        return None if text is None else document.parse(text, self.where)

    def _apply(self, part: str, gate: WriteGate, is_trial: bool = False) -> ConfigMap:
        # RBAC cannot limit a POST to one name. It can limit an apply, which has the name in its path.
        metadata = {"name": self.where.config_map(part), "labels": {PART_LABEL: part}}
        body: dict[str, object] = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        query = {"fieldManager": "cloudctl-create"}
        if is_trial:
            # An immutable ConfigMap refuses only a change of its data.
            body["data"], query["dryRun"] = {"trial": ""}, "All"
        return self._send(
            "PATCH", part, query=query, body=body, content_type="application/apply-patch+yaml", gate=gate
        )

    def _send(self, method: str, part: str, **options: Any) -> ConfigMap:
        path = f"/api/v1/namespaces/{self.where.namespace}/configmaps/{self.where.config_map(part)}"
        # A flood of deletes can earn a Retry-After, and a pause must not wait for that.
        return decode(self._transport.send(method, path, timeout=TIMEOUT, paced=False, **options), ConfigMap)


def clipped(text: str, size: int) -> str:
    """At most `size` bytes of JSON, so that a document's size has a bound."""
    if not (text := text[: size + 1]).isprintable():
        text = "".join(each if each.isprintable() else " " for each in text)
    if _json_size(text) <= size:
        return text
    ends = range(1, min(size, len(text)) - 3)
    return text[: bisect_right(ends, size - 3, key=lambda end: _json_size(text[:end]))] + "..."


def _json_size(text: str) -> int:
    return len(msgspec.json.encode(text)) - 2  # without the quotes
