"""Every module under shared/, functions/ and tools/, with the public names that it defines.

At a release, `python -m tests.release.imports` adds the new ones to imports.txt. It never takes one
out.
"""

import ast
from pathlib import Path

from tests.support.programs import ROOT

RELEASED = Path(__file__).with_name("imports.txt")


def released_imports():
    lines = (line.split() for line in RELEASED.read_text().splitlines())
    return {module: set(names) for module, *names in lines}


def defined_imports(root=ROOT):
    found = {}
    for folder in ("functions", "shared", "tools"):
        for file in (root / folder).rglob("*.py"):
            module = ".".join(file.relative_to(root).with_suffix("").parts)
            names = (name for node in ast.parse(file.read_text()).body for name in _defines(node))
            if file.stem != "__main__":  # Importing one would run it.
                found[module.removesuffix(".__init__")] = {name for name in names if name[0] != "_"}
    return found


def _defines(node):
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [node.name]
        case ast.Assign(targets=[ast.Name(id="__all__")]):
            return ast.literal_eval(node.value)
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
            targets = getattr(target, "elts", [target])
            return [each.id for each in targets if isinstance(each, ast.Name)]
    return []


def release(root=ROOT):
    imports = released_imports()
    for module, names in defined_imports(root).items():
        imports.setdefault(module, set()).update(names)
    lines = (" ".join([module, *sorted(imports[module])]) for module in sorted(imports))
    RELEASED.write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    release()
