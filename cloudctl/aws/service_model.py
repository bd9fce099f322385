"""Cuts botocore's data down to what we call.

EC2's 700 other actions would take 16 MiB, and the endpoints of the other services 5 MiB.
"""

import gzip
from pathlib import Path
from typing import Any

import msgspec
from botocore.loaders import JSONFileLoader, Loader

ACTIONS = (
    "CreateTags",
    "DeleteTags",
    "DescribeInstanceAttribute",
    "DescribeInstanceStatus",
    "DescribeInstanceTopology",
    "DescribeInstances",
    "DescribeLaunchTemplateVersions",
    "DescribeLaunchTemplates",
    "DescribeNetworkInterfaces",
    "DescribeTags",
    "DescribeVolumes",
    "GetConsoleOutput",
    "RebootInstances",
    "TerminateInstances",
)
# By endpoint prefix. The credential chain calls the last three.
SERVICES = ("autoscaling", "ec2", "sqs", "sts", "oidc", "portal.sso", "signin")


class _Ec2Description(msgspec.Struct):
    metadata: dict[str, Any]
    operations: dict[str, msgspec.Raw]
    shapes: dict[str, msgspec.Raw]
    version: str = "2.0"


def _trimmed_ec2(text: bytes) -> dict[str, Any]:
    whole = msgspec.json.decode(text, type=_Ec2Description)
    shapes: dict[str, Any] = {}

    def keep(reference: dict[str, Any]) -> None:
        name = reference["shape"]
        if name in shapes:
            return
        shapes[name] = shape = msgspec.json.decode(whole.shapes[name])
        for inner in (
            *shape.get("members", {}).values(),
            *filter(None, map(shape.get, ("member", "key", "value"))),
        ):
            keep(inner)

    operations = {action: msgspec.json.decode(whole.operations[action]) for action in ACTIONS}
    for operation in operations.values():
        for reference in (operation["input"], operation.get("output"), *operation.get("errors", ())):
            if reference:
                keep(reference)
    return {"version": whole.version, "metadata": whole.metadata, "operations": operations, "shapes": shapes}


class _Endpoints(msgspec.Struct):
    version: int
    partitions: list[dict[str, msgspec.Raw]]


def _trimmed_endpoints(text: bytes) -> dict[str, Any]:
    def trimmed(partition: dict[str, msgspec.Raw]) -> Any:
        services = msgspec.json.decode(partition["services"], type=dict[str, msgspec.Raw])
        kept = {name: each for name, each in services.items() if name in SERVICES}
        return msgspec.json.decode(msgspec.json.encode({**partition, "services": kept}))

    whole = msgspec.json.decode(text, type=_Endpoints)
    return {"version": whole.version, "partitions": list(map(trimmed, whole.partitions))}


def _decode(path: Path, text: bytes) -> Any:
    if path.name == "service-2" and path.parent.parent.name == "ec2":
        return _trimmed_ec2(text)
    if path.name == "endpoints":
        return _trimmed_endpoints(text)
    return msgspec.json.decode(text)


class _TrimmingFileLoader(JSONFileLoader):
    def load_file(self, file_path: str) -> Any:
        for suffix, unpack in ((".json", bytes), (".json.gz", gzip.decompress)):
            if (file := Path(file_path + suffix)).is_file():
                # botocore's own reading takes several times the time, and twice the memory.
                return _decode(Path(file_path), unpack(file.read_bytes()))
        return None


def trimming_loader() -> Loader:
    return Loader(file_loader=_TrimmingFileLoader())
