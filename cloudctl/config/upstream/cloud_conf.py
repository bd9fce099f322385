"""What cloud.conf means in cloudctl's settings."""

import re
from collections import defaultdict

from cloudctl.config.files import decode
from cloudctl.config.layers import Layer
from cloudctl.config.problems import Place, closest, excerpt, quoted
from cloudctl.config.upstream.gcfg import ConfEntry, read_entries

_KEY_OF_ENTRY = {
    "Region": "aws.region",
    "RoleARN": "aws.roleArn",
    "SourceARN": "aws.sourceArn",
    "KubernetesClusterID": "clusterName",
    "KubernetesClusterTag": "clusterName",
}
_FOR_LOAD_BALANCERS = (
    "VPC",
    "SubnetID",
    "RouteTableID",
    "DisableSecurityGroupIngress",
    "DisableStrictZoneCheck",
    "ElbSecurityGroup",
    "NLBSecurityGroupMode",
    "ClusterServiceLoadBalancerHealthProbeMode",
    "ClusterServiceSharedLoadBalancerHealthProbePort",
    "ClusterServiceSharedLoadBalancerHealthProbePath",
)
_IGNORED_ENTRIES = {
    **dict.fromkeys(_FOR_LOAD_BALANCERS, "cloudctl manages no load balancers, routes or storage"),
    "SupportedTopologyInstanceTypePattern": "cloudctl has its own rule for which types need their topology",
    **dict.fromkeys(
        ("SigningRegion", "SigningMethod", "SigningName"),
        "cloudctl signs with SigV4, for its own region and the service's usual name",
    ),
}
SECTIONS = {
    "Global": (
        *_KEY_OF_ENTRY,
        "Zone",
        "NodeIPFamilies",
        "SupportedTopologyInstanceTypePattern",
        *_FOR_LOAD_BALANCERS,
    ),
    "ServiceOverride": ("Service", "Region", "URL", "SigningRegion", "SigningMethod", "SigningName"),
}
_SPELLINGS = {name.lower(): name for section, keys in SECTIONS.items() for name in (section, *keys)}
_SERVICES = ("ec2", "sts")
# The Local Zone us-west-2-lax-1a is in us-west-2, so dropping a zone's last letter is not enough.
_REGION_OF_ZONE = re.compile(r"(?:[a-z]++-)++[0-9]+")

# The entries of one section of cloud.conf, by name.
_Entries = dict[str, ConfEntry]


class CloudConfReader:
    """Turns cloud.conf into `layer`. `warnings` are for entries with no effect, and `notes` for others."""

    def __init__(self, data: bytes, file_name: str, file_layer: Layer) -> None:
        self.layer = Layer()
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self._file_name = file_name
        self._global: _Entries = {}
        self._overrides: dict[str, _Entries] = defaultdict(dict)
        self._families: list[str] = []
        for entry in read_entries(decode(data, file_name), file_name):
            self._collect(entry)
        self._read_global()
        self._read_overrides(str((file_layer | self.layer).get("aws.region") or ""))

    def _collect(self, entry: ConfEntry) -> None:
        section, key = _SPELLINGS.get(entry.section.lower()), _SPELLINGS.get(entry.name.lower())
        if section is None or section not in SECTIONS or (section == "Global" and entry.subsection):
            header = f'{entry.section} "{entry.subsection}"' if entry.subsection else entry.section
            self._warn(entry, f"upstream has no section [{excerpt(header)}]")
        elif key is None or key not in SECTIONS[section]:
            likely = closest(entry.name, SECTIONS[section])
            self._warn(
                entry, f"[{section}] has no such key" + (f". Did you mean {likely}?" if likely else "")
            )
        elif key in _IGNORED_ENTRIES:
            self._warn(entry, _IGNORED_ENTRIES[key])
        elif key == "NodeIPFamilies":
            self._add_family(entry)
        elif entry.value is None:
            self._refuse(entry, f"it has no value. Write {key} = VALUE")
        else:
            (self._global if section == "Global" else self._overrides[entry.subsection])[key] = entry

    def _add_family(self, entry: ConfEntry) -> None:
        family = _text(entry).lower()
        if entry.value is None:
            self._families.clear()  # In gcfg, a name with no equals sign empties a list.
        elif family not in ("", "ipv4", "ipv6"):
            self._refuse(entry, f"{quoted(entry.value)} is not ipv4 or ipv6. Write a line for each family")
        elif family and family not in self._families:
            self._families.append(family)

    def _read_global(self) -> None:
        given = {key: entry for key, entry in self._global.items() if _text(entry)}
        for key, entry in given.items():
            if key in _KEY_OF_ENTRY:
                self.layer.set(_KEY_OF_ENTRY[key], _text(entry), self._place(entry))
        if self._families:
            self.layer.set("initialization.nodeIPFamilies", self._families, Place(self._file_name))

        tag, cluster_id = given.get("KubernetesClusterTag"), given.get("KubernetesClusterID")
        if tag and cluster_id and _text(tag) != _text(cluster_id):
            self._refuse(
                tag, f"it differs from KubernetesClusterID on line {cluster_id.line}. Keep one of the two"
            )

        if zone := given.get("Zone"):
            if not (region := _REGION_OF_ZONE.match(_text(zone).lower())):
                self._refuse(zone, f"{quoted(zone.value)} is not a zone. Write it like us-east-1a")
                return
            if "Region" in given and _text(given["Region"]) != region[0]:
                self._warn(given["Region"], f"as upstream, Zone wins, and gives {region[0]}")
            self.layer.set("aws.region", region[0], self._place(zone))

    def _read_overrides(self, region: str) -> None:
        chosen: dict[str, _Entries] = {}
        for label, override in self._overrides.items():
            if missing := [key for key in ("Service", "Region", "URL") if not _text(override.get(key))]:
                first = next(iter(override.values()))
                self._refuse(
                    first, f"[ServiceOverride {quoted(label)}] lacks {' and '.join(missing)}. Add it"
                )
                continue
            service, its_region = _text(override["Service"]).lower(), _text(override["Region"])
            if service not in _SERVICES:
                self._warn(override["URL"], f"only EC2 and STS can be overridden, not {quoted(service)}")
            elif region and its_region != region:
                self._warn(override["URL"], f"it is for {quoted(its_region)}, and the region is {region}")
            elif service in chosen:
                fix = "Keep one of the two" if region else "Set Region in [Global] to choose, or keep one"
                line = chosen[service]["Service"].line
                self._refuse(override["Service"], f"{service} is already overridden on line {line}. {fix}")
            else:
                chosen[service] = override
        for service, override in chosen.items():
            url = override["URL"]
            self.layer.set(f"aws.serviceEndpoints.{service}", _text(url), self._place(url))
            if not region:
                self.notes.append(
                    f"{self._place(url)}: no region is set, so this URL is used even outside "
                    f"{quoted(_text(override['Region']))}. Set Region in [Global]"
                )

    def _place(self, entry: ConfEntry) -> Place:
        return Place(self._file_name, entry.line, excerpt(entry.name))

    def _warn(self, entry: ConfEntry, reason: str) -> None:
        self.warnings.append(f"{self._place(entry)} has no effect: {reason}")

    def _refuse(self, entry: ConfEntry, text: str) -> None:
        self.layer.refuse(self._place(entry), text)


def _text(entry: ConfEntry | None) -> str:
    return (entry.value or "").strip() if entry else ""
