"""Rules as the config gives them, and what can be wrong with them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import chain, groupby, islice, pairwise
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from cloudctl.config import values
from cloudctl.config.problems import ConfigProblem, KeyPath, closest, excerpt, quoted
from cloudctl.config.section import Section
from cloudctl.config.tables import Rows, columns_of, folded
from cloudctl.model import tag_rules
from cloudctl.tags.templates import MAX_TEMPLATE_LENGTH, Template, TemplateField, parse_template

# The fields that a rule may use. One that takes a key has a function that says what is wrong with a key.
KnownFields = Mapping[str, Callable[[str], str | None] | None]
COMMON_FIELDS: KnownFields = {"cluster": None, "region": None, "zone": None, "tag": tag_rules.key_problem}
_MISTAKES_PER_TEMPLATE = 3

TemplateText = Annotated[
    str,
    AfterValidator(lambda text: parse_template(text).text),
    values.described("string", "template", maxLength=MAX_TEMPLATE_LENGTH),
]


class Lookup(Section):
    table: values.TableText = Field(description="The name of one of `tables`.")
    column: values.TableText = Field(description="The column that holds the result.")


class ComputedValue(Section):
    sources: TemplateText | tuple[TemplateText, ...] = Field(
        alias="from", description="A template, or a list of them. The first that yields a value is taken."
    )
    case: Literal["lower", "upper"] | None = Field(default=None, description="Changes that value's case.")
    map: dict[values.TagValue, values.TagValue] | None = Field(
        default=None, description="Replaces that value. One that is not listed yields nothing."
    )
    lookup: Lookup | None = Field(
        default=None, description="Replaces that value with a cell of its row, in place of `map`."
    )
    default: TemplateText | None = Field(
        default=None,
        description="Is used if nothing was yielded. It only fills a gap, or replaces a value of ours.",
    )
    overwrite: bool = Field(
        default=True, description="If false, any value only fills a gap, or replaces a value of ours."
    )

    @property
    def source_texts(self) -> tuple[str, ...]:
        return (self.sources,) if isinstance(self.sources, str) else self.sources

    def in_case(self, text: str) -> str:
        return text.lower() if self.case == "lower" else text.upper() if self.case else text

    def _conflicts(self) -> Iterator[ConfigProblem]:
        if not self.source_texts:
            yield ConfigProblem(("from",), "the list is empty. Name at least one template")
        if self.lookup and self.map is not None:
            yield ConfigProblem(("lookup",), "a value takes map or lookup, not both. Remove one")


class Rule(Section):
    known_fields: ClassVar[KnownFields] = COMMON_FIELDS

    tags: dict[values.MappedTagKey, TemplateText | ComputedValue] = Field(
        description="Each key's value: a template, or `from` with optionally `case`, `map` or `lookup`, "
        "`default` and `overwrite`."
    )

    def templates(self) -> Iterator[tuple[str, KeyPath, Template]]:
        """Each with its tag key, and its path within the rule."""
        for key, value in self.tags.items():
            texts: dict[KeyPath, str | None] = {(): value} if isinstance(value, str) else {}
            if not isinstance(value, str):
                is_list = not isinstance(value.sources, str)
                texts = {
                    ("from", n) if is_list else ("from",): each for n, each in enumerate(value.source_texts)
                }
                texts["default",] = value.default
            for path, text in texts.items():
                if text is not None:
                    yield key, ("tags", key, *path), parse_template(text)

    def _conflicts(self) -> Iterator[ConfigProblem]:
        if not self.tags:
            yield ConfigProblem(("tags",), "the rule has no tags. Add one, or remove the rule")
        for _, path, template in self.templates():
            # A template can hold hundreds of fields, so only its first mistakes are reported.
            found = (_field_problem(path, each, self.known_fields) for each in dict.fromkeys(template.fields))
            yield from islice(filter(None, found), _MISTAKES_PER_TEMPLATE)

    def _doubts(self) -> Iterator[ConfigProblem]:
        for key, value in self.tags.items():
            for entry in () if isinstance(value, str) else value.map or ():
                if not isinstance(value, str) and (cased := value.in_case(entry)) != entry:
                    text = f"case is applied before map, so this never matches. Write {excerpt(cased)}"
                    yield ConfigProblem(("tags", key, "map", entry), text)


def _field_problem(path: KeyPath, field: TemplateField, known: KnownFields) -> ConfigProblem | None:
    if field.name not in known:
        text = f"{excerpt(str(field))} is not a field here"
        return ConfigProblem(path, text, find_fix=lambda: _field_fix(field, known))
    check_key = known[field.name]
    if check_key is None and field.key is not None:
        return ConfigProblem(path, f"{excerpt(str(field))} takes no key. Write {{{field.name}}}")
    if check_key and not field.key:
        return ConfigProblem(path, f"{field} needs a key. Write {{{field.name}:KEY}}")
    if check_key and field.key and (problem := check_key(field.key)):
        return ConfigProblem(path, f"in {excerpt(str(field))}, {problem}")
    return None


def _field_fix(field: TemplateField, known: KnownFields) -> str:
    forms = {name: str(TemplateField(name, "KEY" if check else None)) for name, check in known.items()}
    if likely := closest(field.name, known):
        meant = TemplateField(likely, field.key or "KEY") if known[likely] else forms[likely]
        return f"Did you mean {excerpt(str(meant))}?"
    return f"The fields are {', '.join(forms.values())}"


def _name_fix(named: str, names: Collection[str], otherwise: str) -> str:
    likely = closest(named, names)
    return f"Did you mean {excerpt(likely)}?" if likely else otherwise


def fields_of(rules: Sequence[Rule]) -> Iterator[tuple[str, KeyPath, TemplateField]]:
    """Every use of a field: the tag key that it goes into, and its path within the section."""
    for number, rule in enumerate(rules):
        for key, path, template in rule.templates():
            yield from ((key, ("rules", number, *path), field) for field in template.fields)


def reference_problems(
    rules: Sequence[Rule], wanted_keys: Collection[str], other_inputs: Iterable[tuple[str, KeyPath, str]] = ()
) -> Iterator[ConfigProblem]:
    """Each `{tag:KEY}` must name a wanted key, and no key may come from itself.

    `other_inputs` has the further ways in which a key follows from another: the key, the path, the other key.
    """
    inputs = [(key, path, field.key or "") for key, path, field in fields_of(rules) if field.name == "tag"]
    for path, uses in groupby(inputs, key=lambda each: each[1]):
        unknown = (named for _, _, named in uses if named not in wanted_keys)
        for named in islice(unknown, _MISTAKES_PER_TEMPLATE):
            text = f"{quoted(named)} is not a tag that this section writes"
            fix = partial(_name_fix, named, wanted_keys, "Add it to a rule")
            yield ConfigProblem(path, text, find_fix=fix)
    paths = {(key, named): path for key, path, named in chain(other_inputs, inputs) if named in wanted_keys}
    order: TopologicalSorter[str] = TopologicalSorter()
    for key, named in paths:
        order.add(key, named)
    try:
        order.prepare()
    except CycleError as error:
        loop = error.args[1][::-1]
        path = max((paths[step] for step in pairwise(loop)), key=lambda each: each[0] == "rules")
        steps = ", which comes from ".join(map(excerpt, loop[1:]))
        yield ConfigProblem(
            path, f"this loops: {excerpt(loop[0])} comes from {steps}. Remove one of these steps"
        )


def lookups_of(rules: Sequence[Rule]) -> Iterator[tuple[KeyPath, Lookup]]:
    """Each with its path within the section."""
    for number, rule in enumerate(rules):
        for key, value in rule.tags.items():
            if not isinstance(value, str) and value.lookup:
                yield ("rules", number, "tags", key, "lookup"), value.lookup


def lookup_problems(rules: Sequence[Rule], tables: Mapping[str, Rows]) -> Iterator[ConfigProblem]:
    columns = {name: {folded(each): each for each in columns_of(rows)} for name, rows in tables.items()}
    for path, lookup in lookups_of(rules):
        if lookup.table not in tables:
            fix = partial(_name_fix, lookup.table, tables, "Make it with cloudctl table")
            yield ConfigProblem((*path, "table"), f"tables has no {quoted(lookup.table)}", find_fix=fix)
        elif folded(lookup.column) not in columns[lookup.table]:
            text = f"no row of {quoted(lookup.table)} has the column {quoted(lookup.column)}"
            fix = partial(_name_fix, lookup.column, columns[lookup.table].values(), "Add it to the table")
            yield ConfigProblem((*path, "column"), text, find_fix=fix)


def too_many_keys(wanted_keys: Collection[str], named_by: str) -> ConfigProblem | None:
    """The other checks' work grows with the keys, so they wait until this one passes."""
    room = tag_rules.MAX_TAGS - 1  # the ownership marker takes the last place
    if len(wanted_keys) <= room:
        return None
    return ConfigProblem(
        (),
        f"{named_by} name {len(wanted_keys)} tag keys, but EC2 has room for {room} beside the ownership "
        f"marker. Remove {len(wanted_keys) - room}",
        other_keys=("rules", "tags", "fromLabels", "fromAnnotations"),
    )
