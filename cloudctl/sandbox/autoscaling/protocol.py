"""Auto Scaling's query protocol: parameters, pages and answers."""

import uuid
from collections.abc import Mapping
from typing import TypeVar

from cloudctl.sandbox.elements import elements
from cloudctl.sandbox.loopback import HttpResponse
from cloudctl.sandbox.service_error import ServiceError

API_VERSION = "2011-01-01"

_NAMESPACE = f"http://autoscaling.amazonaws.com/doc/{API_VERSION}/"

T = TypeVar("T")
Fields = dict[str, object]


def group_arn(partition: str, region: str, account_id: str, group: str) -> str:
    group_id = uuid.uuid5(uuid.NAMESPACE_OID, group)
    resource = f"autoScalingGroup:{group_id}:autoScalingGroupName/{group}"
    return f"arn:{partition}:autoscaling:{region}:{account_id}:{resource}"


def invalid(message: str) -> ServiceError:
    return ServiceError("ValidationError", message)


class ScalingRequest:
    def __init__(self, parameters: Mapping[str, str], short_pages: int) -> None:
        self._parameters, self._short_pages = parameters, short_pages

    def get(self, name: str, default: str = "") -> str:
        return self._parameters.get(name, default)

    def required(self, name: str) -> str:
        if value := self.get(name):
            return value
        raise invalid(f"{name} must be specified")

    def values(self, name: str, most: int = 1000) -> list[str]:
        found = [value for key, value in self._parameters.items() if key.startswith(f"{name}.member.")]
        if len(found) > most:
            raise invalid(f"The number of {name} that may be passed in is limited to {most}")
        return found

    def filters(self, *known: str) -> list[tuple[str, list[str]]]:
        """A known name that ends in a colon is a prefix."""
        found: list[tuple[str, list[str]]] = []
        while name := self.get(f"Filters.member.{len(found) + 1}.Name"):
            if "".join(name.partition(":")[:2]) not in known:
                raise invalid(f"Filter type {name} is not correct.")
            found.append((name, self.values(f"Filters.member.{len(found) + 1}.Values")))
        return found

    def page_size(self, most: int, default: int = 50) -> int:
        size = int(self.get("MaxRecords", str(default)))
        if not 1 <= size <= most:
            raise invalid(f"MaxRecords must be between 1 and {most}")
        return size

    def page(self, items: Mapping[str, T], most: int, default: int = 50) -> tuple[list[T], str | None]:
        """One page of the items in the order of their keys, and a token if more may follow."""
        size = self.page_size(most, default)
        number, _, after = self.get("NextToken", "0:").partition(":")
        if not number.isdecimal():
            raise ServiceError("InvalidNextToken", "The token is not valid")
        is_short = int(number) < self._short_pages
        rest = sorted(key for key in items if key > after)
        keys = rest[: int(number) % 2 if is_short else size]
        token = f"{int(number) + 1}:{keys[-1] if keys else after}"
        return [items[key] for key in keys], token if is_short or len(keys) < len(rest) else None


def answer(action: str, result: Fields) -> HttpResponse:
    metadata = {"RequestId": str(uuid.uuid4())}
    return _response(200, f"{action}Response", {f"{action}Result": result, "ResponseMetadata": metadata})


def error_answer(error: ServiceError) -> HttpResponse:
    fault = "Sender" if error.status < 500 else "Receiver"
    detail = {"Type": fault, "Code": error.code, "Message": error.message}
    return _response(error.status, "ErrorResponse", {"Error": detail, "RequestId": str(uuid.uuid4())})


def _response(status: int, root: str, fields: Fields) -> HttpResponse:
    document = f'<{root} xmlns="{_NAMESPACE}">{elements(fields, "member")}</{root}>'
    return HttpResponse(status, document.encode(), {"Content-Type": "text/xml"})
