"""Imports run one way: a package imports only from itself and from the layers above it."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import polars_eval

ROOT = Path(polars_eval.__file__).parent
LAYERS = [
    *("_version", "_arrays", "_errors", "_plans", "_progress", "_foreign", "_verb", "_results"),
    *("_inputs", "_tables", "_statistics", "_expressions", "_metrics", "_inference"),
    *("_verbs", "_splits", "_fitting"),
    *("charts", "_report", "_namespace", "spark"),
]


def _imports(path, nodes=ast.walk):
    for node in nodes(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("polars_eval"):
            for name in node.names:
                inner = f"{node.module}.{name.name}"
                yield inner if inner in MODULES else node.module
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names if name.name.startswith("polars_eval"))


MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}
IMPORTS = {name: set(_imports(path)) for name, path in MODULES.items() if name != "polars_eval"}


def _layer(module):
    return LAYERS.index(module.split(".")[1]) if "." in module else len(LAYERS)


def test_no_package_imports_from_a_later_one():
    assert len(IMPORTS) > 100
    assert [(a, b) for a in IMPORTS for b in IMPORTS[a] if _layer(b) > _layer(a)] == []


def test_no_modules_import_each_other():
    # `plot` looks its charts up in their package, which also exports it.
    at_the_top = {name: set(_imports(MODULES[name], ast.iter_child_nodes)) for name in IMPORTS}
    graph = {name: imported - {"polars_eval.charts"} for name, imported in at_the_top.items()}
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)
