"""The table of codes has every finding and wait that the code can give, and no other."""

import ast
import importlib
import re
from collections import Counter

from shared.domain.operation.outcomes import WaitCode
from shared.domain.rollout.consent import NEVER_ACCEPTED
from tests.docs.pages import text_of
from tests.support.programs import ROOT

# Each takes the code first, or by name.
MAKER = re.compile(r"Finding|_finding|\w+\.finding|self\.warn")
BUILT = {"f'{kind}SetByHand'": {"LabelSetByHand", "TaintSetByHand"}}
ROWS = re.findall(r"^\| (`.*?) \| (.*?) \|", text_of("reference/codes.md"), re.M)


def listed(kind, mark=""):
    cells = (codes for codes, kinds in ROWS if re.search(kind, kinds))
    return [code for cell in cells for code in re.findall(rf"`(\w+)`{mark}", cell)]


def findings_in(file):
    name = ".".join(file.relative_to(ROOT).with_suffix("").parts)
    tree = ast.parse(text_of(file))
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            for code in codes_passed(function):
                yield from values_of(code, function, vars(importlib.import_module(name)))


def codes_passed(function):
    for call in ast.walk(function):
        if isinstance(call, ast.Call) and MAKER.fullmatch(ast.unparse(call.func)):
            yield from [each.value for each in call.keywords if each.arg == "code"] or call.args[:1]


def values_of(node, function, constants):
    """Fails on what it cannot follow, so that no finding goes unseen."""
    match node:
        case ast.Constant(value):
            return {value}
        case ast.Attribute(_, "code"):
            return set()  # Passed on from another finding, or from a refusal.
        case ast.Attribute(ast.Name(owner), name):
            return {getattr(constants[owner], name)}
        case ast.Subscript(ast.Name(table)):
            return set(constants[table].values())
        case ast.Name(name) if name in constants:
            return {constants[name]}
        case ast.Name(name) if name in [each.arg for each in function.args.args]:
            assert MAKER.fullmatch(function.name) or MAKER.fullmatch(f"self.{function.name}")
            return set()
        case ast.Name(name):
            assigned = list(assignments(name, function))
            assert assigned, f"{name} in {function.name}"
            return {v for each in assigned for v in values_of(each, function, constants)}
        case ast.IfExp(_, this, that):
            return values_of(this, function, constants) | values_of(that, function, constants)
    return BUILT[ast.unparse(node)]


def assignments(name, function):
    for node in ast.walk(function):
        if isinstance(node, ast.Assign):
            targets = getattr(node.targets[0], "elts", node.targets)
            values = getattr(node.value, "elts", [node.value])
            yield from (v for t, v in zip(targets, values, strict=False) if ast.unparse(t) == name)


def test_the_findings_are_those_that_the_code_makes():
    files = [file for file in (ROOT / "shared").rglob("*.py") if "inding(" in text_of(file)]

    made = {code for file in files for code in findings_in(file)}

    assert set(listed("blocker|warning")) == made


def test_the_waits_are_those_that_the_code_has():
    assert set(listed("wait")) == set(WaitCode)


def test_exactly_what_cannot_be_accepted_is_marked():
    assert set(listed("", mark="†")) == set(NEVER_ACCEPTED)


def test_each_code_has_one_row():
    assert [code for code, rows in Counter(listed("")).items() if rows > 1] == []
