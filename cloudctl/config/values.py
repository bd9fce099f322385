"""The kinds of value that a key can hold: how each is read, and how JSON Schema states its rule.

The loader passes on every scalar as the text that was typed, so the conversions are here.
"""

import ipaddress
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetCoreSchemaHandler,
    ValidationInfo,
    WithJsonSchema,
)

from cloudctl.config.problems import quoted
from cloudctl.model import label_rules, tag_rules
from cloudctl.model.durations import DURATION_PATTERN, parse_duration
from cloudctl.model.selector import Selector

UPSTREAM_LEASE = "cloud-controller-manager"
# Only --tags may name a cluster tag, so the validation context lists that flag's keys under this name.
FLAG_TAG_KEYS = "flag_tag_keys"
# The docs name each kind of value, so its JSON Schema carries that name under this keyword.
TYPE_NAME = "x-type-name"

NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_PERCENT_PATTERN = r"(?:100(?:\.0+)?|[0-9]{1,2}(?:\.[0-9]{1,6})?)%"
_HOST_AND_PORT_PATTERN = r"(?:\[([0-9A-Fa-f:.]+)\]|([-A-Za-z0-9.]*)):([0-9]{1,5})"
_RESERVED_KEY_PATTERN = "^(?:[Aa][Ww][Ss]:|{}|{}$)".format(
    "|".join(prefix.replace(".", r"\.") for prefix in tag_rules.RESERVED_PREFIXES),
    tag_rules.LEGACY_CLUSTER_TAG,
)
# Go's regexp and an editor's have no flag in common for ignoring case, so each letter is given in both.
_EBS_KEY_PATTERN = "^(?:{})".format(
    "|".join(
        "".join(f"[{each.upper()}{each.lower()}]" if each.isalpha() else each for each in prefix)
        for prefix in tag_rules.EBS_DRIVER_PREFIXES
    ).replace(".", r"\.")
)

_Items = TypeVar("_Items", bound=tuple[str, ...])


def described(kind: str | list[str], name: str, **rules: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": kind, TYPE_NAME: name, **rules})


def _not_matching(pattern: str) -> dict[str, Any]:
    # Helm checks patterns with Go's regexp, which has no lookahead, so "does not match" needs `not`.
    return {"not": {"type": "string", "pattern": pattern}}


def _checked(problem_with: Callable[[str], str | None]) -> AfterValidator:
    def check(text: str) -> str:
        if problem := problem_with(text):
            raise ValueError(problem)
        return text

    return AfterValidator(check)


@dataclass(frozen=True)
class _EmptyOr:
    """Text that is either empty or matches a pattern."""

    pattern: str
    what: str
    fix: str

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        return AfterValidator(self._check).__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, _core_schema: object, _handler: object) -> dict[str, str]:
        return {"type": "string", "pattern": f"^(?:{self.pattern})?$"}

    def _check(self, text: str) -> str:
        if text and not re.fullmatch(self.pattern, text):
            raise ValueError(f"{quoted(text)} is not {self.what}. {self.fix}")
        return text


def _number(value: object) -> float:
    if not NUMBER.fullmatch(str(value)) or not math.isfinite(number := float(str(value))):
        raise ValueError(f"{quoted(value)} is not a number. Write it like 5")
    return number


def _whole_number(value: object) -> int:
    # Helm writes a large whole number as 1e+06, so the text is read as a float first.
    number = _number(value)
    if not number.is_integer():
        raise ValueError(f"{quoted(value)} is not a whole number. Write it like 5")
    return int(number)


def _seconds(value: object) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf:
        return value
    return parse_duration(str(value))


def _period(value: object) -> float:
    if not (seconds := _seconds(value)):
        raise ValueError("must be longer than 0s")
    return seconds


def _count_or_percent(value: object) -> int | str:
    text = str(value).replace(" %", "%")
    if re.fullmatch(_PERCENT_PATTERN, text):
        return text
    if NUMBER.fullmatch(text) and (number := _number(text)) >= 0 and number.is_integer():
        return int(number)
    raise ValueError(f"{quoted(value)} is neither a count nor a percentage up to 100%. Write 3, or 20%")


def _positive_count_or_percent(value: object) -> int | str:
    if not amount_of(given := _count_or_percent(value), 1):
        raise ValueError("must be at least 1, or more than 0%")
    return given


def amount_of(count_or_percent: int | str, whole: int) -> int:
    """A share is rounded up."""
    if isinstance(count_or_percent, int):
        return count_or_percent
    return math.ceil(Fraction(count_or_percent.removesuffix("%")) * whole / 100)


def _installation_name(name: str) -> str:
    if name == UPSTREAM_LEASE:
        raise ValueError(f"the Lease {name} belongs to cloud-provider-aws. Choose another name")
    if not label_rules.is_dns_label(name):
        raise ValueError(
            f"{quoted(name)} is not a DNS label. Use up to 63 lower-case letters, digits and inner hyphens"
        )
    return name


def _other_installation(text: str) -> str:
    if not (label_rules.is_dns_label(text) or re.fullmatch(tag_rules.MARKER_KEY_PATTERN, text)):
        raise ValueError(
            f"{quoted(text)} is neither an installation's name nor a marker's key. "
            "Write it like cloudctl, or like cloudctl:cloudctl:0123456789ab"
        )
    return text


def _cluster_name(name: str) -> str:
    if name.startswith(tag_rules.CLUSTER_TAG_PREFIX):
        raise ValueError(f"this is a tag's key. Leave out {tag_rules.CLUSTER_TAG_PREFIX}")
    if name != name.strip():
        raise ValueError(f"{quoted(name)} starts or ends with a space, so it would match no tag. Remove it")
    if problem := tag_rules.value_problem(name):
        raise ValueError(f"no cluster tag can hold this name: {problem}")
    return name


def _selector(text: str) -> str:
    Selector.parse(text)
    return text


def _url(text: str) -> str:
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if text and (not valid or " " in text or not text.isprintable()):
        raise ValueError(f"{quoted(text)} is not a URL. Write it like https://host or http://host:port")
    return text


def split_address(address: str) -> tuple[str, int]:
    found = re.fullmatch(_HOST_AND_PORT_PATTERN, address)
    if not found or int(found[3]) > 65535:
        raise ValueError(
            f"{quoted(address)} is not a host and port. Write it like :10268, 127.0.0.1:10268 or [::1]:10268"
        )
    if found[1]:
        try:
            ipaddress.IPv6Address(found[1])
        except ValueError:
            raise ValueError(f"{quoted(found[1])} is not an IPv6 address. Write it like [::1]") from None
    return found[1] or found[2], int(found[3])


def _address(address: str) -> str:
    split_address(address)
    return address


def _unreserved(key: str) -> str:
    if tag_rules.is_reserved(key):
        raise ValueError(f"{quoted(key)} is reserved: AWS or other software acts on it. Choose another key")
    if tag_rules.is_ebs_driver_key(key):
        raise ValueError(
            f"{quoted(key)} is reserved: the EBS driver's IAM policy trusts it. Choose another key"
        )
    return key


def _unreserved_or_from_flag(key: str, info: ValidationInfo) -> str:
    if tag_rules.is_cluster_key(key) and key in (info.context or {}).get(FLAG_TAG_KEYS, ()):
        return key
    return _unreserved(key)


def distinct_and_not_empty(items: _Items) -> _Items:
    if not items:
        raise ValueError("the list is empty. Name at least one, or leave the key out")
    for index, item in enumerate(items):
        if item in items[:index]:
            raise ValueError(f"{item} is listed twice. Remove one")
    return items


_DURATION_SCHEMA = described("string", "duration", pattern=DURATION_PATTERN)
_PERIOD_SCHEMA = described("string", "duration", pattern=DURATION_PATTERN, **_not_matching("^[^1-9]*$"))
_DNS_LABEL_RULES: dict[str, Any] = {"pattern": f"^{label_rules.DNS_LABEL_PATTERN}$", "maxLength": 63}
_TAG_KEY_RULES: dict[str, Any] = {"minLength": 1, "maxLength": tag_rules.MAX_KEY_LENGTH}
_OWN_TAG_KEY_SCHEMA = described(
    "string", "tag key", **_TAG_KEY_RULES, **_not_matching(f"{_RESERVED_KEY_PATTERN}|{_EBS_KEY_PATTERN}")
)

Duration = Annotated[float, BeforeValidator(_seconds), _DURATION_SCHEMA]
Period = Annotated[float, BeforeValidator(_period), _PERIOD_SCHEMA]
Rate = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_whole_number)]
CountOrPercent = Annotated[
    int | str,
    BeforeValidator(_count_or_percent),
    described(
        ["integer", "string"], "count or percent", minimum=0, pattern=f"^(?:[0-9]+|{_PERCENT_PATTERN})$"
    ),
]
PositiveCountOrPercent = Annotated[
    int | str,
    BeforeValidator(_positive_count_or_percent),
    described(
        ["integer", "string"],
        "count or percent",
        minimum=1,
        pattern=f"^{_PERCENT_PATTERN}$",
        **_not_matching("^[^1-9]*$"),
    ),
]

InstallationName = Annotated[
    str,
    AfterValidator(_installation_name),
    described("string", "text", **_DNS_LABEL_RULES, **_not_matching(f"^{UPSTREAM_LEASE}$")),
]
OtherInstallation = Annotated[
    str,
    AfterValidator(_other_installation),
    described(
        "string",
        "name or marker key",
        pattern=f"^(?:{label_rules.DNS_LABEL_PATTERN}|{tag_rules.MARKER_KEY_PATTERN})$",
    ),
]
ClusterName = Annotated[str, AfterValidator(_cluster_name)]
SelectorText = Annotated[str, AfterValidator(_selector)]
Url = Annotated[str, AfterValidator(_url), described("string", "URL", pattern="^(?:https?://[^ ]+)?$")]
Address = Annotated[
    str, AfterValidator(_address), described("string", "host:port", pattern=f"^{_HOST_AND_PORT_PATTERN}$")
]
Namespace = Annotated[
    str,
    _EmptyOr("[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?", "a namespace", "Write it like kube-system"),
]
Region = Annotated[str, _EmptyOr("[a-z]+(?:-[a-z]+)+-[0-9]+", "a region", "Write it like us-east-1")]
AccountId = Annotated[str, _EmptyOr("[0-9]{12}", "an account ID", "Write all 12 digits, with no hyphens")]
RoleArn = Annotated[
    str,
    _EmptyOr(
        "arn:[-a-z]+:iam::[0-9]{12}:role/[!-~]+",
        "a role's ARN",
        "Write it like arn:aws:iam::123456789012:role/cloudctl",
    ),
]
ExternalId = Annotated[
    str,
    # STS allows 1,224 characters, but Go's regexp repeats at most 1,000 times, so this takes two repeats.
    _EmptyOr(
        "[-A-Za-z0-9_+=,.@:/]{2,1000}[-A-Za-z0-9_+=,.@:/]{0,224}",
        "an external ID",
        "Use 2 to 1,224 letters, digits and _ + = , . @ : / -",
    ),
]
SourceArn = Annotated[
    str,
    _EmptyOr(
        "arn:[-a-z]+:[-a-z0-9]+:[-a-z0-9]*:[0-9]*:[!-~]+",
        "an ARN",
        "Write it like arn:aws:eks:us-east-1:123456789012:cluster/prod",
    ),
]

TagKey = Annotated[str, _checked(tag_rules.key_problem), described("string", "tag key", **_TAG_KEY_RULES)]
MappedTagKey = Annotated[TagKey, AfterValidator(_unreserved), _OWN_TAG_KEY_SCHEMA]
StaticTagKey = Annotated[TagKey, AfterValidator(_unreserved_or_from_flag), _OWN_TAG_KEY_SCHEMA]
TagValue = Annotated[
    str, _checked(tag_rules.value_problem), described("string", "value", maxLength=tag_rules.MAX_VALUE_LENGTH)
]
TableText = Annotated[
    TagValue,
    _checked(lambda text: None if text.strip() else "a name or a key cannot be empty"),
    described("string", "text", minLength=1, maxLength=tag_rules.MAX_VALUE_LENGTH),
]
LabelKey = Annotated[str, _checked(label_rules.label_key_problem), described("string", "label", minLength=1)]
OptionalLabelKey = Annotated[str, _checked(lambda text: text and label_rules.label_key_problem(text))]
MappedLabelKey = Annotated[LabelKey, _checked(label_rules.protected_label_problem)]
AnnotationKey = Annotated[
    str, _checked(label_rules.annotation_key_problem), described("string", "annotation", minLength=1)
]
