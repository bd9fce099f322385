import time

from cloudctl.runtime.clock import Clock


class FakeClock(Clock):
    """Moves only when told to. It starts at the real time, which is what the API server stamps on objects."""

    def __init__(self):
        self.elapsed = 0.0
        self._start = int(time.time())  # whole seconds, as in stamps, so that no sum is rounded

    def now(self):
        return self._start + self.elapsed

    def monotonic(self):
        return self.elapsed

    def sleep(self, seconds):
        self.elapsed += seconds

    advance = sleep

    def catch_up(self, stamp):
        """Moves the start to a later real time, so that what was stamped then is not in the future."""
        self._start = max(self._start, int(min(stamp, time.time())))
