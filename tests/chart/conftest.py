import pytest

from tests.chart.helm import Helm


@pytest.fixture(scope="session")
def renderer(tmp_path_factory):
    """Helm with no cluster."""
    return Helm(tmp_path_factory.mktemp("helm"))


@pytest.fixture
def helm(control_plane, cluster, tmp_path):
    helm = Helm(tmp_path, control_plane.kubeconfig)
    yield helm
    helm.uninstall_all()
