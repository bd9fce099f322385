"""Cuts botocore's description of EC2 down to what we call, since the 700 other actions take 16 MiB."""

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


class _Ec2Description(msgspec.Struct):
    metadata: dict[str, Any]
    operations: dict[str, msgspec.Raw]
    shapes: dict[str, msgspec.Raw]
    version: str = "2.0"


def _trimmed(text: bytes) -> dict[str, Any]:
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


class _TrimmingFileLoader(JSONFileLoader):
    def load_file(self, file_path: str) -> Any:
        path = Path(file_path)
        is_ec2 = path.name == "service-2" and path.parent.parent.name == "ec2"
        for suffix, unpack in ((".json", bytes), (".json.gz", gzip.decompress)):
            if (file := Path(file_path + suffix)).is_file():
                # botocore's own reading takes several times the time, and twice the memory.
                return (_trimmed if is_ec2 else msgspec.json.decode)(unpack(file.read_bytes()))
        return None


def trimming_loader() -> Loader:
    return Loader(file_loader=_TrimmingFileLoader())
