import pytest

from benchmarks.support.webhook import Webhook


@pytest.fixture
def webhook(control_plane, cluster):
    """An admission webhook that the API server already calls. It allows all until told otherwise."""
    with Webhook(cluster) as webhook:
        yield webhook
        control_plane.start_api_server()  # the test may have left it stopped
