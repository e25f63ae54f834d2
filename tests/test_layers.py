"""Imports point one way."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "fusiontrack_cli"
LAYERS = [
    {"errors", "atomic", "startup"},
    {"data", "media", "runtime"},
    {"model"},
    {"tracking"},
    {"runs"},
    {"evaluation"},
    {"training"},
    {"viz"},
    {"commands"},
]


@pytest.mark.parametrize("depth", range(1, len(LAYERS)))
def test_a_layer_imports_only_from_itself_and_those_below(depth):
    files = [path for name in LAYERS[depth] for path in (PACKAGE / name).rglob("*.py")]
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_bytes())))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    used = {module.split(".")[1] for module in modules if module.startswith("fusiontrack_cli.")}
    assert used and used <= set().union(*LAYERS[: depth + 1])
