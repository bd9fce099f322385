"""Reads a request in AWS's query protocol, and tells which service it is for."""

import re
from functools import cached_property
from urllib.parse import parse_qsl, urlsplit

from cloudctl.sandbox.autoscaling.protocol import API_VERSION as AUTOSCALING_VERSION
from cloudctl.sandbox.ec2.calls import Service
from cloudctl.sandbox.loopback import HttpRequest
from cloudctl.sandbox.sqs import protocol as sqs_protocol

_CREDENTIAL = re.compile(r"Credential=([^/]+)/\d+/([^/]+)/")
_STS_ACTIONS = ("GetCallerIdentity", "AssumeRole", "AssumeRoleWithWebIdentity")
_ID_LISTS = ("InstanceId", "VolumeId", "NetworkInterfaceId", "ResourceId")
_ID_FILTERS = ("instance-id", "volume-id", "network-interface-id", "resource-id", "attachment.instance-id")


class Query:
    def __init__(self, request: HttpRequest, default_region: str) -> None:
        self.request = request
        sqs_action = sqs_protocol.action_of(request)
        text = request.body.decode(errors="replace") or urlsplit(request.target).query
        self.params = {} if sqs_action else dict(parse_qsl(text, keep_blank_values=True))
        self.action = sqs_action or self.params.get("Action", "")
        self.service: Service = "sqs" if sqs_action else self._query_service()
        self.dry_run = self.flag("DryRun")
        credential = _CREDENTIAL.search(request.headers.get("authorization", ""))
        self.access_key: str = credential[1] if credential else ""
        self.region: str = credential[2] if credential else default_region

    def _query_service(self) -> Service:
        if self.action in _STS_ACTIONS:
            return "sts"
        return "autoscaling" if self.params.get("Version") == AUTOSCALING_VERSION else "ec2"

    def flag(self, name: str) -> bool:
        return self.params.get(name, "").lower() == "true"

    def values(self, name: str) -> list[str]:
        """The list that is sent as name.1, name.2 and so on."""
        found: list[str] = []
        while (value := self.params.get(f"{name}.{len(found) + 1}")) is not None:
            found.append(value)
        return found

    def single(self, name: str) -> list[str]:
        return [self.params[name]] if name in self.params else []

    @cached_property
    def explicit_ids(self) -> list[str]:
        listed = [resource_id for name in _ID_LISTS for resource_id in self.values(name)]
        return listed + self.single("InstanceId")

    @cached_property
    def filters(self) -> list[tuple[str, list[str]]]:
        found: list[tuple[str, list[str]]] = []
        while (name := self.params.get(f"Filter.{len(found) + 1}.Name")) is not None:
            found.append((name, self.values(f"Filter.{len(found) + 1}.Value")))
        return found

    @cached_property
    def tags(self) -> list[tuple[str, str | None]]:
        """A value is None when the request has none, which DeleteTags tells apart from an empty one."""
        found: list[tuple[str, str | None]] = []
        while True:
            key, value = (self.params.get(f"Tag.{len(found) + 1}.{part}") for part in ("Key", "Value"))
            if key is None and value is None:
                return found
            found.append((key or "", value))

    @property
    def named_ids(self) -> tuple[str, ...]:
        filtered = (value for name, values in self.filters if name in _ID_FILTERS for value in values)
        moved = self.values("InstanceIds.member") if self.action.endswith("Standby") else []
        return (*self.explicit_ids, *filtered, *moved)

    @property
    def is_paged(self) -> bool:
        return "MaxResults" in self.params or "NextToken" in self.params
