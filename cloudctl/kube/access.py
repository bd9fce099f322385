"""Asks the API server what an identity may do. A review is a POST, but it stores nothing."""

from cloudctl.kube.decoding import Wire, decode
from cloudctl.kube.transport import Transport
from cloudctl.model.permissions import Access
from cloudctl.runtime.gate import open_gate


class _ReviewStatus(Wire):
    allowed: bool = False


class _Review(Wire):
    status: _ReviewStatus


def is_allowed(transport: Transport, access: Access, service_account: tuple[str, str] | None = None) -> bool:
    """Asks about our own identity, or about a ServiceAccount given as (namespace, name)."""
    resource, _, subresource = access.resource.partition("/")
    attributes = {**access._asdict(), "resource": resource, "subresource": subresource}
    spec: dict[str, object] = {"resourceAttributes": attributes}
    if service_account:
        namespace, name = service_account
        spec["user"] = f"system:serviceaccount:{namespace}:{name}"
        spec["groups"] = [
            "system:authenticated",
            "system:serviceaccounts",
            f"system:serviceaccounts:{namespace}",
        ]
    kind = "subjectaccessreviews" if service_account else "selfsubjectaccessreviews"
    answer = transport.send(
        "POST", f"/apis/authorization.k8s.io/v1/{kind}", body={"spec": spec}, gate=open_gate
    )
    return decode(answer, _Review).status.allowed


class _User(Wire):
    username: str = ""


class _Identity(Wire):
    user_info: _User


class _SelfReview(Wire):
    status: _Identity


def own_username(transport: Transport) -> str:
    answer = transport.send(
        "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={}, gate=open_gate
    )
    return decode(answer, _SelfReview).status.user_info.username
