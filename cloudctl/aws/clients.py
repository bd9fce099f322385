"""Sets botocore up, so that every client has our endpoints and our limits on time."""

import subprocess
from typing import Any

import botocore.session
from botocore.config import Config as ClientConfig
from botocore.exceptions import CredentialRetrievalError

from cloudctl import __version__
from cloudctl.aws.listings import decode_listings
from cloudctl.aws.service_model import trimming_loader
from cloudctl.config.schema import AwsConfig, ServiceEndpoints
from cloudctl.runtime.deadline import with_deadlines

CONNECT_TIMEOUT = 5.0
# Limits how long an answer may be silent, and how long a profile's credential_process may run.
READ_TIMEOUT = 20.0


class BotocoreSession(botocore.session.Session):
    """The credential chain makes its own STS clients through the session, so they get our settings too."""

    def __init__(self, config: AwsConfig | None = None) -> None:
        super().__init__()
        self._aws = config or AwsConfig()
        self.register_component("data_loader", trimming_loader())

    def create_client(self, service_name: str, *args: Any, **options: Any) -> Any:
        settings = ClientConfig(
            connect_timeout=CONNECT_TIMEOUT,
            read_timeout=READ_TIMEOUT,
            retries={"total_max_attempts": 1, "mode": "standard"},
            max_pool_connections=64,
            tcp_keepalive=True,
            user_agent_extra=f"cloudctl/{__version__}",
        )
        options["config"] = settings.merge(options.get("config") or ClientConfig())
        if service_name in ServiceEndpoints.model_fields:
            own = getattr(self._aws.service_endpoints, service_name)
            options["endpoint_url"] = own or self._aws.endpoint_url or None
        client: Any = super().create_client(service_name, *args, **options)
        # botocore has no public way to choose a connection's class.
        pools = client._endpoint.http_session._pool_classes_by_scheme
        pools.update(with_deadlines(pools))
        if service_name == "ec2":
            decode_listings(client)
        return client

    def get_credentials(self) -> Any:
        # botocore waits for a credential_process for ever, and has no setting for that.
        self.get_component("credential_provider").get_provider("custom-process")._popen = _TimedProcess
        return super().get_credentials()


class _TimedProcess(subprocess.Popen[bytes]):
    def communicate(self, input: Any = None, timeout: float | None = None) -> tuple[bytes, bytes]:
        with self:
            try:
                return super().communicate(input, READ_TIMEOUT)
            except subprocess.TimeoutExpired:
                self.kill()
                raise CredentialRetrievalError(
                    provider="credential_process", error_msg=f"it did not end within {READ_TIMEOUT:g} s"
                ) from None
