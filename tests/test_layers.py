"""Includes and imports point one way."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = [
    "runtime",
    "kernels",
    "linalg",
    "operators",
    "data",
    "optimize",
    "solve",
    "problems",
    "bindings",
    "tests",
]


def test_a_layer_includes_only_those_beneath_it():
    for path in (ROOT / "cpp").rglob("*.?pp"):
        own = LAYERS.index(path.relative_to(ROOT / "cpp").parts[0])
        for layer in re.findall(r'#include "(\w+)/', path.read_text()):
            assert LAYERS.index(layer) <= own, f"{path} includes from {layer}"


def imported_files(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for target in (base, *(base / alias.name for alias in node.names)):
                if target.with_suffix(".py").exists():
                    yield target.with_suffix(".py")


def test_the_package_has_no_circle_of_imports():
    graph = {path: set(imported_files(path)) for path in (ROOT / "python").rglob("*.py")}
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_no_two_headers_define_one_class():
    """The linker would silently merge their inline members."""
    names = Counter(
        (re.search(r"(?m)^namespace ([\w:]+)", text)[1], name)
        for text in map(Path.read_text, (ROOT / "cpp").rglob("*.hpp"))
        for name in re.findall(r"(?m)^(?:class|struct|enum class) (\w+)[^;<\n]*\{", text)
    )
    assert [name for name, count in names.items() if count > 1] == []
