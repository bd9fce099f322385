"""Finds the labels that a config reads and that nothing in the cluster has. Pure."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from cloudctl.config.problems import KeyPath, closest, dotted, excerpt
from cloudctl.model.finding import Finding, warned


def unknown_labels(
    read: Iterable[tuple[KeyPath, str]], labels_of_each: Collection[Mapping[str, str]], kind: str
) -> Iterator[Finding]:
    existing = {label for labels in labels_of_each for label in labels}
    # `nodepool` is most likely meant as karpenter.sh/nodepool, so the part after the prefix is compared too.
    by_short_name = {label.rpartition("/")[2]: label for label in sorted(existing)}
    paths: dict[str, KeyPath] = {}
    for path, label in read:
        paths.setdefault(label, path)
    for label, path in paths.items():
        if labels_of_each and label not in existing:
            short = closest(label.rpartition("/")[2], by_short_name)
            nearest = closest(label, existing) or (short and by_short_name[short])
            fix = (
                f"Did you mean {excerpt(nearest)}?" if nearest else f"Label the {kind}s, or correct the name."
            )
            yield warned(dotted(path), f"no {kind} has the label {excerpt(label)}", fix)
