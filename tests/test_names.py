"""One name stands for one thing."""

import ast
from collections import Counter
from pathlib import Path

import sphinx_modelgraph


def test_no_two_classes_of_the_package_have_the_same_name():
    files = Path(sphinx_modelgraph.__file__).parent.rglob("*.py")
    names = Counter(
        node.name
        for file in files
        for node in ast.parse(file.read_bytes()).body
        if isinstance(node, ast.ClassDef)
    )
    assert names["Graph"] == 1
    assert [name for name, count in names.items() if count > 1] == []
