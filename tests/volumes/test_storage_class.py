import pytest

from cloudctl.sandbox.storage import VOLUMES

BETA = "volume.beta.kubernetes.io/storage-class"
RULES = [{"tags": {"Class": {"from": "{storageClass}", "default": "none"}}}]


@pytest.mark.parametrize(
    ("field", "on_volume", "on_claim", "expected"),
    [
        pytest.param("", "slow", None, "slow", id="only the PersistentVolume's annotation"),
        pytest.param("", None, "slow", "slow", id="only the claim's annotation"),
        pytest.param("fast", "slow", None, "slow", id="the annotation goes before the field"),
        pytest.param("fast", "", None, "none", id="even an empty one"),
        pytest.param("fast", None, "slow", "fast", id="a claim cannot rename its volume's class"),
        pytest.param("", None, None, "none", id="the claim's field may be only the cluster's default"),
    ],
)
def test_the_class(start, volumes, storage, cluster, ec2, field, on_volume, on_claim, expected):
    volume = ec2.create_volume()
    claim = storage.add_claim("shop/data", "pv", annotations={BETA: on_claim} if on_claim else {})
    storage.add_volume("pv", volume, claim, storageClassName=field)
    cluster.request("PATCH", f"{VOLUMES}/pv", {"metadata": {"annotations": {BETA: on_volume}}})
    start(rules=RULES)
    assert volumes.tags(volume) == {"Class": expected}
