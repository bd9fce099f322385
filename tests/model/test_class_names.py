import ast
from collections import defaultdict
from pathlib import Path

import cloudctl

PACKAGE = Path(cloudctl.__file__).parent


def test_no_two_classes_share_a_name():
    modules = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for statement in ast.parse(path.read_bytes()).body:
            if isinstance(statement, ast.ClassDef):
                modules[statement.name].append(str(path.relative_to(PACKAGE)))
    assert modules["Controller"] == ["runtime/controller.py"]
    assert {name: paths for name, paths in modules.items() if len(paths) > 1} == {}
