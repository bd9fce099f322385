"""`cloudctl run`"""

import atexit
import signal
import sys
import threading
from typing import Annotated

import typer

from cloudctl.cli.options import ConfigFile, Kubeconfig, KubeContext, upstream_flags

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def run(
    invocation: typer.Context,
    config: ConfigFile = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Decide and log, and write nothing anywhere.")
    ] = False,
) -> None:
    """Run the daemon.

    It also takes the flags of cloud-provider-aws, such as --cloud-config, --controllers and --tags.
    A flag wins over the file.

    \b
    Examples:
      cloudctl run --config config.yaml
      cloudctl run --config config.yaml --dry-run
      cloudctl run --cloud-provider=aws --cloud-config=cloud.conf
    """
    flags = upstream_flags(invocation)
    stopping = threading.Event()
    for each in _STOP_SIGNALS:
        signal.signal(each, lambda *_: stopping.set())

    # If structlog finds rich, it loads it for a renderer that we do not use. That is a tenth of the start-up.
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
    import structlog

    if sys.modules["rich"] is None:
        del sys.modules["rich"]

    from cloudctl.config.reload import ConfigWatcher
    from cloudctl.config.source import ConfigSource
    from cloudctl.runtime.log_stream import LogStream
    from cloudctl.runtime.logs import configure_logs
    from cloudctl.runtime.memory import tune_for_daemon, tune_malloc
    from cloudctl.runtime.telemetry import Metrics

    tune_malloc()
    metrics = Metrics()
    sys.stderr = stream = LogStream(sys.stderr, metrics.log_lines_dropped.inc)
    atexit.register(stream.drain)

    source = ConfigSource(config, flags)
    content = source.read()
    settings = source.parse(content)
    configure_logs(settings.log.level, settings.log.format)
    for warning in source.warnings:
        structlog.get_logger().warning("a setting has no effect", detail=warning)

    from cloudctl.daemon.connections import Connections
    from cloudctl.daemon.process import Daemon
    from cloudctl.kube.credentials import ClusterRef

    tune_for_daemon()
    connections = Connections.open(settings, ClusterRef(kubeconfig, context), metrics)
    # A pipe, as from `--config <(...)`, can be read only once.
    watcher = ConfigWatcher(source, settings, content) if config and config.is_file() else None
    Daemon(connections, stopping, watcher, dry_run).run()
