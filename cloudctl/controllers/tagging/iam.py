"""The EC2 actions that tagging needs. Pure."""

from functools import partial

from cloudctl.aws.ec2 import DESCRIBE
from cloudctl.config.schema import Config
from cloudctl.controllers.tagging.intent import idle_reason
from cloudctl.controllers.tagging.orphans import keys_of_claims, kinds_to_fill
from cloudctl.model.instance import KINDS, Kind
from cloudctl.model.permissions import Iam
from cloudctl.tags.iam import TagRights
from cloudctl.tags.marker import Markers

_ATTACHMENTS: tuple[Kind, ...] = ("volume", "networkInterface")


def tagging_iam(config: Config, previous: Config | None) -> Iam:
    settings = config.tagging
    if idle_reason(settings) and not kinds_to_fill(config):
        return Iam()
    kinds, keys = _kinds(config), _keys(config)
    # A config with only removeAll no longer says which kinds were tagged, and it clears them all.
    unknown_kinds = KINDS if settings.removes_all else ()
    to_clear = tuple(dict.fromkeys((*kinds, *(_kinds(previous) if previous else ()), *unknown_kinds)))
    # The audit searches for our marker wherever no Node and no entry of `resources` leads.
    searches = settings.untag_on_node_delete or not set(_ATTACHMENTS).issubset(settings.resources)
    reads = ["DescribeInstances", *(["DescribeTags"] if searches else [])]
    reads += (DESCRIBE[kind] for kind in _ATTACHMENTS if kind in to_clear)
    rights = TagRights(
        wanted={key: settings.tags.get(key, "") for key in keys},
        earlier_keys=_keys(previous) if previous else None,
        markers=partial(Markers.of, config.name, settings.adopt_from),
        kinds=kinds,
        kinds_to_clear=to_clear,
        remove_all=settings.remove_all,
    )
    return Iam(reads, rights.writes())


def _kinds(config: Config) -> tuple[Kind, ...]:
    return tuple(dict.fromkeys((*config.tagging.resources, *kinds_to_fill(config))))


def _keys(config: Config) -> frozenset[str]:
    """An orphaned volume gets volumeTagging's keys from tagging."""
    return config.tagging.wanted_keys.union(keys_of_claims(config) if kinds_to_fill(config) else ())
