"""Our Kusto queries, and as much of Kusto as it takes to see which records each one selects."""

import json
import re

import yaml

from tests.support.bicep import INFRA
from tests.support.programs import ROOT

RECORDS = (INFRA / "records.kql").read_text()
ALERTS = yaml.safe_load((INFRA / "alerts.yaml").read_text())
PANELS = yaml.safe_load((INFRA / "workbook.yaml").read_text())
RUNBOOK = (ROOT / "docs/operate/runbook.md").read_text()

FIELD = re.compile(r'\br(?:\.|\[")(\w+)')
CONDITION = re.compile(r"to(?:string|bool)\(r\.(\w+)\) (?:== (\S+)|in \((.+)\))", re.DOTALL)


def runbook_entries():
    """By anchor."""
    entries = [entry.partition("\n") for entry in RUNBOOK.split("\n## ")[1:]]
    return {title.lower().replace(" ", "-"): text for title, _, text in entries}


def every_query():
    in_runbook = re.findall(r"```kusto\n(.*?)```", RUNBOOK, re.DOTALL)
    return [RECORDS + each["query"] for each in ALERTS + PANELS] + in_runbook


def conditions(query):
    """Each field that the query filters on, with the values that pass."""
    clauses = [c.strip() for c in query.split("\n| ") if c.startswith("where") and FIELD.search(c)]
    terms = [term for clause in clauses for term in clause.removeprefix("where ").split(" and ")]
    matches = [CONDITION.fullmatch(term) for term in terms]
    assert all(matches), f"This test cannot follow a filter in {query}"
    return [(match[1], json.loads(f"[{match[2] or match[3]}]")) for match in matches]


def selected(query, records):
    wanted = conditions(query)
    return [r for r in records if all(r.get(field) in values for field, values in wanted)]


def unmet(query, records):
    """Each field and value that the query names, and that no record which it could mean has."""
    missing = []
    for field, values in conditions(query):
        records = [r for r in records if r.get(field) in values]
        missing += [f"{field} == {v}" for v in values if all(r[field] != v for r in records)]
    return missing + [f for f in FIELD.findall(query) if all(r.get(f) is None for r in records)]
