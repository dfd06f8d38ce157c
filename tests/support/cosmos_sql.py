"""The little of Cosmos DB's SQL that the double understands. It refuses everything else.

It is stricter than the service in two ways: it takes no literals, and it never scans a path that
the indexing policy leaves out.
"""

import operator
import re
from dataclasses import dataclass

from tests.support.cosmos_data import Refusal

STATEMENT = re.compile(
    r"SELECT (?:TOP (?P<top>@\w+) )?(?P<select>\*|c\.\w+(?:, c\.\w+)*) FROM c"
    r"(?: WHERE (?P<where>.+?))?(?: ORDER BY (?P<order>.+))?"
)
COMPARISONS = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">=": operator.ge,
    "STARTSWITH": str.startswith,
    "STRINGEQUALS": lambda one, other: one.lower() == other.lower(),
}
UNDEFINED = object()
TYPE_ORDER = [object, type(None), bool, int, str]


@dataclass
class Statement:
    top: int | None
    fields: list  # Empty for `*`.
    filters: list  # Of (field, [(comparison, value)]), where one comparison must hold.
    order: list  # Of (field, is descending).

    @classmethod
    def parse(cls, text, parameters):
        values = {parameter["name"]: parameter["value"] for parameter in parameters}
        parts = _match(STATEMENT, text)
        terms = parts["where"].split(" AND ") if parts["where"] else []
        order = _each(r"c\.(\w+) (ASC|DESC)", parts["order"], ", ")
        if missing := set(re.findall(r"@\w+", text)) - set(values):
            raise Refusal(400, f"No value for {missing}.")
        return cls(
            values.get(parts["top"]),
            re.findall(r"c\.(\w+)", parts["select"]),
            [_filter(term, values) for term in terms],
            [(field, direction == "DESC") for field, direction in order],
        )

    def indexes(self, policy):
        """The entries of the indexing policy that this needs, all of which must be there."""
        needed = [{"path": f"/{field}/?"} for field, *_ in self.filters]
        if len(self.order) == 1:
            needed.append({"path": f"/{self.order[0][0]}/?"})
        elif self.order:
            directions = {False: "ascending", True: "descending"}
            needed.append([{"path": f"/{f}", "order": directions[down]} for f, down in self.order])
        for index in needed:
            if index not in policy["includedPaths"] + policy["compositeIndexes"]:
                raise Refusal(400, f"The indexing policy lacks {index}.")
        return needed

    def run(self, items):
        """The matching items, and how many were examined to find them.

        A sorted query walks the index that it sorts by, which can only apply its own fields.
        """
        sorted_by = [field for field, _ in self.order]
        sought = [test for test in self.filters if test[0] in sorted_by or not sorted_by]
        walk = [item for item in items if _passes(item, sought)]
        for field, is_descending in reversed(self.order):
            walk.sort(key=lambda item: _rank(item.get(field, UNDEFINED)), reverse=is_descending)
        found, examined = [], 0
        for item in walk:
            if len(found) == self.top:
                break
            examined += 1
            if _passes(item, self.filters):
                found.append(item)
        return found, examined

    def project(self, item):
        return (
            {field: item[field] for field in self.fields if field in item} if self.fields else item
        )

    def mergeable(self, item):
        """A row in the shape from which the SDK merges several partitions' sorted results."""
        keys = [{"item": item[field]} if field in item else {} for field, _ in self.order]
        return {"orderByItems": keys, "payload": self.project(item)}


def _match(pattern, text):
    if not (match := re.fullmatch(pattern, text)):
        raise Refusal(400, f"The double does not understand: {text}")
    return match


def _each(pattern, clause, separator):
    return [_match(pattern, term).groups() for term in clause.split(separator)] if clause else []


def _filter(term, values):
    """One test, or in brackets several of one field with OR between."""
    tests = []
    for test in term[1:-1].split(" OR ") if term.startswith("(") else [term]:
        if test.startswith("c."):
            field, sign, name = _match(r"c\.(\w+) (=|<|<=|>=) (@\w+)", test).groups()
        else:
            ending = ", true" if test.startswith("STRINGEQUALS") else ""
            call = rf"(STARTSWITH|STRINGEQUALS)\(c\.(\w+), (@\w+){ending}\)"
            sign, field, name = _match(call, test).groups()
        tests.append((field, sign, values[name]))
    if len({field for field, *_ in tests}) > 1:
        raise Refusal(400, f"The double does not understand: {term}")
    return field, [test[1:] for test in tests]


def _passes(item, filters):
    # Values of different types do not compare.
    return all(
        any(
            type(item.get(field, UNDEFINED)) is type(value)
            and COMPARISONS[sign](item[field], value)
            for sign, value in tests
        )
        for field, tests in filters
    )


def _rank(value):
    return TYPE_ORDER.index(type(value)), 0 if value in (None, UNDEFINED) else value
