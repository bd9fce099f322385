"""EC2's errors: their codes, HTTP statuses and wording."""

from collections.abc import Sequence

from cloudctl.sandbox.ec2.naming import Kind
from cloudctl.sandbox.service_error import ServiceError

_STATUSES = {
    "AccessDenied": 403,
    "AuthFailure": 401,
    "Blocked": 403,
    "DryRunOperation": 412,
    "ExpiredToken": 403,
    "InternalError": 500,
    "InternalFailure": 500,
    "InvalidClientTokenId": 403,
    "OptInRequired": 403,
    "RequestLimitExceeded": 503,
    "ResourceContention": 500,
    "ServerInternal": 500,
    "ServiceUnavailable": 503,
    "SignatureDoesNotMatch": 403,
    "UnauthorizedOperation": 403,
    "Unavailable": 503,
}
_MESSAGES = {
    "AuthFailure": "AWS was not able to validate the provided access credentials",
    "DryRunOperation": "Request would have succeeded, but DryRun flag is set.",
    "InternalError": "An internal error has occurred",
    "RequestLimitExceeded": "Request limit exceeded.",
    "UnauthorizedOperation": "You are not authorized to perform this operation.",
    "Unavailable": "The service is unavailable. Please try again shortly.",
}


class Ec2Error(ServiceError):
    def __init__(self, code: str, message: str = "", status: int | None = None) -> None:
        message = message or _MESSAGES.get(code, "The request failed.")
        super().__init__(code, message, status or _STATUSES.get(code, 400))


def invalid_value(message: str) -> Ec2Error:
    return Ec2Error("InvalidParameterValue", message)


def missing_parameter(name: str) -> Ec2Error:
    return Ec2Error("MissingParameter", f"The request must contain the parameter {name}")


def not_found(kind: Kind, ids: Sequence[str], name_all: bool) -> Ec2Error:
    if name_all and len(ids) > 1:
        return Ec2Error(kind.not_found_code, f"The {kind.noun}s '{', '.join(ids)}' do not exist")
    return Ec2Error(kind.not_found_code, f"The {kind.noun} '{ids[0]}' does not exist")


def unauthorized(action: str, resource_arn: str, why: str = "") -> Ec2Error:
    target = "" if resource_arn == "*" else f" on resource: {resource_arn}"
    return Ec2Error(
        "UnauthorizedOperation",
        f"{_MESSAGES['UnauthorizedOperation']} The caller is not authorized to perform: ec2:{action}{target} "
        f"{why or f'because no identity-based policy allows the ec2:{action} action'}.",
    )
