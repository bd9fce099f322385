"""What the taggers' sections of the config share."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import PrivateAttr

from cloudctl.config.problems import ConfigProblem
from cloudctl.config.section import ControllerSection
from cloudctl.config.tables import Rows
from cloudctl.tags.rule_settings import Rule, lookup_problems, lookups_of
from cloudctl.tags.rules import RuleSet


class TaggerSection(ControllerSection):
    reloadable = True

    if TYPE_CHECKING:  # each tagger has rules of its own type

        @property
        def rules(self) -> Sequence[Rule]: ...

    # Those that its rules look up. Equality counts them, so an edit of one is an edit of this section.
    _tables: Mapping[str, Rows] = PrivateAttr(default={})

    def take_tables(self, tables: Mapping[str, Rows]) -> None:
        """The config calls this once, as it is validated."""
        used = {lookup.table for _, lookup in lookups_of(self.rules)}
        self._tables = {name: rows for name, rows in tables.items() if name in used}

    def lookup_problems(self, tables: Mapping[str, Rows]) -> Iterator[ConfigProblem]:
        return lookup_problems(self.rules, tables)

    @cached_property
    def rule_set(self) -> RuleSet:
        return RuleSet(self.rules, self._tables)
