"""Follows the cluster's VolumeAttachments, from when a drain first needs them until no Node drains."""

import math
import threading
from collections.abc import Callable

from cloudctl.kube.pod_volumes import attachments_informer
from cloudctl.kube.transport import Transport
from cloudctl.model.errors import ApiError, Unavailable
from cloudctl.model.pod import Attachment
from cloudctl.runtime.clock import Clock
from cloudctl.runtime.informer import Informer

# However many drains wait, a list or a watch that fails is tried only this often.
RETRY_PERIOD = 4.0


class AttachmentWatch:
    def __init__(
        self,
        transport: Transport,
        clock: Clock,
        on_change: Callable[[str], None],
        on_thread: Callable[[Callable[[], None]], object],
    ) -> None:
        """`on_change` is given a Node's name."""
        self._on_thread = on_thread
        self._transport = transport
        self._clock = clock
        self._on_change = on_change
        self._listing = threading.Lock()
        self._informer: Informer[Attachment] | None = None
        self._retry_at, self._failure = -math.inf, ""

    def of(self, node: str) -> tuple[Attachment, ...] | None:
        """None if they need a `list`."""
        informer = self._informer
        return tuple(informer.cache.in_group(node)) if informer and not informer.problem else None

    def list(self, node: str) -> tuple[Attachment, ...]:
        """Returns those of this Node."""
        with self._listing:
            if not (informer := self._informer) or informer.problem:
                informer = self._list()
            return tuple(informer.cache.in_group(node))

    def stop(self) -> None:
        informer, self._informer, self._retry_at = self._informer, None, -math.inf
        if informer:
            informer.stop()

    def _list(self) -> Informer[Attachment]:
        if self._clock.monotonic() < self._retry_at:
            raise Unavailable(self._informer.problem if self._informer else self._failure)
        self.stop()
        self._retry_at = self._clock.monotonic() + RETRY_PERIOD
        informer = attachments_informer(self._transport, self._clock)
        informer.subscribe(self._handle)
        try:
            informer.relist()
        except ApiError as error:
            self._failure = str(error)
            raise
        self._informer = informer
        self._on_thread(informer.run)
        return informer

    def _handle(self, old: Attachment | None, new: Attachment | None) -> None:
        if changed := new or old:
            self._on_change(changed.node)
