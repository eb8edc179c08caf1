"""Imports point one way, and nothing is public by accident."""

import ast
import importlib
import inspect

import pytest

from tests.helpers import ROOT, every_rejector, name

RANK = {
    "_core": 0,
    "datasets": 1,
    "metrics": 1,
    "wrappers": 2,
    "svm": 2,
    "explore": 3,
    "plot": 4,
}
MODULES = sorted(ROOT.glob("skreject/*/*.py"))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (
                f"{node.module}.{alias.name}".split(".") for alias in node.names
            )
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_one_way():
    for path in MODULES:
        own = path.parent.name
        used = {parts[1] for parts in imports(path) if parts[0] == "skreject"} - {own}
        assert all(RANK[package] < RANK[own] for package in used), path


def test_only_public_scikit_learn_is_imported():
    names = {
        part
        for path in MODULES
        for parts in imports(path)
        if parts[0] == "sklearn"
        for part in parts
    }
    assert {part for part in names if part.startswith("_")} == {"_safe_indexing"}


@pytest.mark.parametrize("package", ["", *(f".{p}" for p in RANK if p != "_core")])
def test_public_names_are_listed_and_documented(package):
    module = importlib.import_module(f"skreject{package}")
    public = {
        key
        for key, value in vars(module).items()
        if key[0] != "_" and not inspect.ismodule(value)
    }
    assert public <= set(module.__all__)
    assert all(getattr(module, key).__doc__ for key in module.__all__)


@pytest.mark.parametrize("model", every_rejector(), ids=name)
def test_every_parameter_is_documented(model):
    assert all(
        f"    {parameter} : " in model.__doc__ or f"\n{parameter} : " in model.__doc__
        for parameter in model.get_params(deep=False)
    )
