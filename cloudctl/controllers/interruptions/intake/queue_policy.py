"""Reads a queue's access policy. Pure."""

from fnmatch import fnmatchcase

import msgspec

_Texts = str | list[str]
_Principal = str | dict[str, _Texts]


class _Statement(msgspec.Struct, rename="pascal"):
    effect: str
    principal: _Principal = {}
    not_principal: _Principal | None = None
    action: _Texts = []
    not_action: _Texts | None = None
    condition: dict[str, object] = {}

    def covers_sending_by(self, service: str) -> bool:
        covers_service = (
            _names(self.principal, service)
            if self.not_principal is None
            else not _names(self.not_principal, service)
        )
        covers_sending = _has_send(self.action) if self.not_action is None else not _has_send(self.not_action)
        return covers_service and covers_sending


class _Policy(msgspec.Struct, rename="pascal"):
    statement: _Statement | list[_Statement]


def lets_send(policy: str, service: str) -> bool:
    """Conditions depend on the request, so they are taken to favour the service."""
    try:
        found = msgspec.json.decode(policy, type=_Policy).statement
    except msgspec.DecodeError:  # a queue with no policy gives none
        return False
    statements = found if isinstance(found, list) else [found]
    covering = [each for each in statements if each.covers_sending_by(service)]
    is_denied = any(each.effect == "Deny" and not each.condition for each in covering)
    return any(each.effect == "Allow" for each in covering) and not is_denied


def _names(principal: _Principal, service: str) -> bool:
    if isinstance(principal, str):
        return principal == "*"
    return "*" in _listed(principal.get("AWS", [])) or service in _listed(principal.get("Service", []))


def _has_send(actions: _Texts) -> bool:
    return any(fnmatchcase("sqs:sendmessage", each.lower()) for each in _listed(actions))


def _listed(texts: _Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else texts
