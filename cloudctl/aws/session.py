"""The region, the credentials and the clients; and the one path that every AWS call takes."""

import os
import threading
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import botocore
from botocore.credentials import DeferredRefreshableCredentials
from botocore.exceptions import BotoCoreError
from botocore.parsers import ResponseParserError

from cloudctl.aws.clients import BotocoreSession
from cloudctl.aws.errors import DRY_RUN_ALLOWED, translate
from cloudctl.aws.metadata import read_metadata
from cloudctl.config.schema import AwsConfig
from cloudctl.model.errors import (
    ApiError,
    CloudctlError,
    ConfigError,
    NotFound,
    Throttled,
    Unauthenticated,
    Unavailable,
)
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.deadline import answer_within
from cloudctl.runtime.gate import WriteGate
from cloudctl.runtime.telemetry import Metrics
from cloudctl.runtime.threads import heartbeat

Service = Literal["ec2", "sts", "sqs", "autoscaling"]

# Limits a whole call, even if its answer keeps trickling in. It includes any call to STS for credentials.
CALL_TIMEOUT = 30.0
# An idle daemon may make no further call that would clear a failure. So a failure is reported only this long.
OUTAGE_MEMORY = 60.0
# With a shorter session, botocore would refresh it at every call.
ROLE_SESSION_SECONDS = 3600


class Identity(NamedTuple):
    account: str
    arn: str


def _require_request_id(metadata: dict[str, Any]) -> None:
    """botocore reads any XML with status 200, such as a proxy's page, as a success with empty lists."""
    if "RequestId" not in metadata and "x-amzn-requestid" not in metadata["HTTPHeaders"]:
        raise ResponseParserError("the answer has no request ID, so it is not from AWS")


def find_region(config: AwsConfig, *, ask_metadata: bool = True) -> str | None:
    # botocore ignores AWS_REGION and never asks instance metadata.
    try:
        session = BotocoreSession()
        session.get_scoped_config()  # a missing or malformed profile fails here, and not at every call
        region = config.region or os.environ.get("AWS_REGION") or session.get_config_variable("region")
        return region or (read_metadata(session, "placement/region") if ask_metadata else None)
    except BotoCoreError as error:
        raise ConfigError(f"cannot read the AWS settings: {error}") from error


def partition_of(region: str) -> str:
    try:
        return BotocoreSession().get_partition_for_region(region)
    except BotoCoreError as error:
        raise ConfigError(f"{region!r} is not a region of any AWS partition. Check aws.region.") from error


class AwsSession:
    def __init__(self, config: AwsConfig, metrics: Metrics, clock: Clock) -> None:
        region = find_region(config)
        if not region:
            raise ConfigError(
                "no AWS region: none is in the config, the environment or the profile, and instance metadata "
                "gave none. Set aws.region or AWS_REGION."
            )
        self.region = region
        self._config = config
        self._metrics = metrics
        self._clock = clock
        self._lock = threading.Lock()
        self._session: BotocoreSession | None = None
        self._off_because = ""
        self._clients: dict[Service, Any] = {}
        self._sending = threading.local()
        self._outage: tuple[float, str] | None = None
        # When the current run of unanswered EC2 calls began. None if the latest call was answered.
        self.ec2_silent_since: float | None = None

    @property
    def problem(self) -> str:
        """Why the latest call to EC2 or STS got no answer; empty if it got one."""
        outage = self._outage
        return outage[1] if outage and self._clock.monotonic() - outage[0] < OUTAGE_MEMORY else ""

    def switch_off(self, why: str) -> None:
        """Fails every later call at once. Each search for credentials can take seconds."""
        self._off_because = why

    def identity(self) -> Identity:
        answer = self.call("sts", "GetCallerIdentity", {})
        return Identity(answer["Account"], answer["Arn"])

    def prepare(self, service: Service) -> None:
        """Makes the client ahead of its first call. If that fails, the call will say why."""
        with suppress(Exception):
            self._client(service)

    def own_instance_id(self) -> str | None:
        return read_metadata(BotocoreSession(), "instance-id")

    def call(
        self, service: Service, action: str, request: dict[str, Any], gate: WriteGate | None = None
    ) -> Any:
        """One attempt. A write passes its `gate` after any refresh of credentials, just before it is sent."""
        if self._off_because:
            raise Unauthenticated(self._off_because)
        heartbeat()
        started = self._clock.monotonic()
        self._sending.gate = gate
        errors, throttles = (
            self._metrics.aws_errors.labels(action),
            self._metrics.aws_throttles.labels(action),
        )

        # The error's traceback holds this frame, so a local that held the error would make a cycle.
        def counted(error: ApiError) -> ApiError:
            # NotFound is an answer that we expect, and must not set off an alarm on errors.
            if not isinstance(error, NotFound) and error.code != DRY_RUN_ALLOWED:
                errors.inc()
            if isinstance(error, Throttled):
                throttles.inc()
            self._note_result(service, started, error)
            return error

        try:
            with answer_within(CALL_TIMEOUT):
                answer = getattr(self._client(service), botocore.xform_name(action))(**request)
            _require_request_id(answer["ResponseMetadata"])
        except CloudctlError:
            raise
        except Exception as failure:  # credential sources and parsers raise whatever their input causes
            raise counted(translate(action, failure)) from failure
        finally:
            self._metrics.aws_duration.labels(action).observe(self._clock.monotonic() - started)
        self._note_result(service, started, None)
        return answer

    def _note_result(self, service: Service, started: float, error: ApiError | None) -> None:
        # The other services' callers report their own failures, so that neither side hides the other's.
        if service not in ("ec2", "sts"):
            return
        answered = not isinstance(error, Unavailable | Unauthenticated)
        self._outage = None if answered else (self._clock.monotonic(), str(error))
        if service == "ec2" and (answered or self.ec2_silent_since is None):
            self.ec2_silent_since = None if answered else started

    def _before_send(self, **_: Any) -> None:
        if self._sending.gate:
            self._sending.gate()

    def _client(self, service: Service) -> Any:
        # Clients are thread-safe, and sessions are not.
        with self._lock:
            if service not in self._clients:
                self._session = self._session or self._authenticated_session()
                self._clients[service] = client = self._new_client(self._session, service)
                client.meta.events.register("before-send", self._before_send)
            return self._clients[service]

    def _new_client(self, session: BotocoreSession, service: Service) -> Any:
        try:
            return session.create_client(service, region_name=self.region)
        except ValueError as error:
            raise ConfigError(f"cannot use the AWS region or endpoint: {error}") from error

    def _authenticated_session(self) -> BotocoreSession:
        """A client made without credentials never looks for them again, so this raises if none exist."""
        session = BotocoreSession(self._config)
        # The default chain makes its own STS clients, which need the region too.
        session.set_config_variable("region", self.region)
        if session.get_credentials() is None:
            raise Unauthenticated(
                "no AWS credentials were found in the environment, the profile, a web identity, "
                "the container or instance metadata"
            )
        if not self._config.role_arn:
            return session
        sts = self._new_client(session, "sts")
        sts.meta.events.register("before-sign.sts.AssumeRole", self._add_source_headers)
        assumed: Any = BotocoreSession(self._config)
        assumed._credentials = DeferredRefreshableCredentials(lambda: self._assume_role(sts), "assume-role")
        return assumed  # type: ignore[no-any-return]

    def _assume_role(self, sts: Any) -> Any:
        granted = sts.assume_role(
            RoleArn=self._config.role_arn,
            RoleSessionName="cloudctl",
            DurationSeconds=ROLE_SESSION_SECONDS,
            **({"ExternalId": self._config.external_id} if self._config.external_id else {}),
        )["Credentials"]
        return {
            "access_key": granted["AccessKeyId"],
            "secret_key": granted["SecretAccessKey"],
            "token": granted["SessionToken"],
            "expiry_time": granted["Expiration"].isoformat(),
        }

    def _add_source_headers(self, request: Any, **_: Any) -> None:
        """For a trust policy with conditions on aws:SourceArn and aws:SourceAccount."""
        if self._config.source_arn:
            request.headers["x-amz-source-arn"] = self._config.source_arn
        request.headers["x-amz-source-account"] = self._config.role_arn.split(":")[4]
