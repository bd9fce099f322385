"""The one place that reads AWS's error codes. The HTTP status counts only for a code that is not listed."""

import re

from botocore import exceptions

from cloudctl.model import errors

DRY_RUN_ALLOWED = "DryRunOperation"

_RESOURCE_ID = re.compile(r"\b(?:i|vol|eni)-[0-9a-f]{8,}\b")
_CODES: dict[type[errors.ApiError], tuple[str, ...]] = {
    errors.Throttled: (
        "EC2ThrottledException",
        "RequestLimitExceeded",
        "RequestThrottled",
        "ResourceContention",
        "ScalingActivityInProgress",
        "Throttling",
        "ThrottlingException",
        "TooManyRequestsException",
    ),
    errors.Unavailable: ("RequestTimeout", "RequestTimeoutException"),
    errors.NotFound: (
        "InvalidInstanceID.NotFound",
        "InvalidLaunchTemplateId.NotFound",
        "InvalidLaunchTemplateId.VersionNotFound",
        "InvalidVolume.NotFound",
        "InvalidNetworkInterfaceID.NotFound",
    ),
    errors.Denied: ("UnauthorizedOperation", "AccessDenied", "AccessDeniedException"),
    errors.Unauthenticated: (
        "AuthFailure",
        "ExpiredToken",
        "ExpiredTokenException",
        "InvalidClientTokenId",
        "InvalidIdentityToken",
        "RequestExpired",
        "SignatureDoesNotMatch",
    ),
    errors.Invalid: (
        DRY_RUN_ALLOWED,
        "IncorrectInstanceState",
        "IncorrectState",
        "InvalidID",
        "InvalidInstanceID.Malformed",
        "InvalidParameterCombination",
        "InvalidParameterValue",
        "OperationNotPermitted",
        "TagLimitExceeded",
        "TagPolicyViolation",
        "UnsupportedOperation",
        "InvalidAction",
        "ValidationError",
    ),
}
_KINDS = {code: kind for kind, codes in _CODES.items() for code in codes}
_STATUSES = {401: errors.Unauthenticated, 408: errors.Unavailable, 429: errors.Throttled}
_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.TokenRetrievalError,
    exceptions.SSOError,
)


def is_about_ids(error: errors.ApiError) -> bool:
    """EC2 does not know, or cannot read, some of the IDs that the call named."""
    return isinstance(error, errors.NotFound) or error.code in ("InvalidID", "InvalidInstanceID.Malformed")


def translate(action: str, error: Exception) -> errors.ApiError:
    if isinstance(error, exceptions.ClientError):
        details = error.response.get("Error", {})
        code, message = details.get("Code") or "", details.get("Message") or ""
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        by_status = _STATUSES.get(status, errors.Refused if 400 <= status < 500 else errors.Unavailable)
        kind = _KINDS.get(code, by_status)
        # Auto Scaling has no code of its own for a hook that has ended.
        if code == "ValidationError" and message.startswith("No active Lifecycle Action found"):
            kind = errors.NotFound
        # botocore may call STS for credentials in the middle of our call. If that is what was refused, the
        # error says nothing about our resources.
        if error.operation_name != action and kind not in (errors.Throttled, errors.Unavailable):
            kind = errors.Unauthenticated
        summary = message.partition(" Encoded authorization failure message")[0][:400]
        return kind(
            f"{error.operation_name}: {code}: {summary}", code=code, named=_RESOURCE_ID.findall(message)
        )
    if isinstance(error, _NO_CREDENTIALS):
        return errors.Unauthenticated(f"no usable AWS credentials: {error}")
    # This error quotes the header, which holds the credentials, so its text must not be passed on.
    if "Invalid header value" in str(error):
        return errors.Unauthenticated("the AWS credentials cannot be sent: look for a line break in them")
    kind_name = "" if isinstance(error, exceptions.BotoCoreError) else f"{type(error).__name__}: "
    return errors.Unavailable(f"{action}: {kind_name}{str(error)[:400]}")
