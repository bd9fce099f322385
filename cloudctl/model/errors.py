"""Our own errors. `kube` and `aws` turn their libraries' errors into these, so no other code sees those."""

from collections.abc import Iterable


class CloudctlError(Exception):
    """A failure whose message is fit to show to a user."""


class ConfigError(CloudctlError):
    """The config file, a flag or the environment is wrong. Commands exit with status 2."""


class UnreadableState(CloudctlError):
    """What is stored in the cluster is malformed, or of a newer version. It must not be overwritten."""


class WriteRefused(CloudctlError):
    """This process may not write: it is not the leader, it is read-only, or it is paused."""


class ApiError(CloudctlError):
    """A call to AWS or the API server failed."""

    def __init__(self, message: str, *, code: str = "", named: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.code = code
        # The resources that the server blamed. It may not have named them all.
        self.named = frozenset(named)


class Unavailable(ApiError):
    """No usable answer came. A write may or may not have landed."""


class Throttled(ApiError):
    """The server asked for fewer calls. Nothing was written."""


class Unauthenticated(ApiError):
    """There are no credentials, or the server does not accept them."""


class Denied(ApiError):
    """IAM or RBAC forbids the call."""


class NotFound(ApiError):
    """A resource that the call named does not exist, as far as this answer knows."""


class Conflict(ApiError):
    """The object has changed, been replaced or already exists."""


class Expired(ApiError):
    """A list or watch position is too old to go on from."""


class Invalid(ApiError):
    """The server understood the request and refuses its content."""


class Refused(ApiError):
    """The server refuses the request for a reason that we do not know, which may or may not be temporary."""


class OutOfCalls(ApiError):
    """A batch may make only so many calls, and they were used up before this resource was settled."""
