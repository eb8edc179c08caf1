"""Imports point one way, and nothing is public by accident."""

import ast
import importlib
import inspect
from functools import cache

import pytest

import skreject
from tests.helpers import ROOT, every_rejector, name

RANK = {
    "_gates": 0,
    "_core": 1,
    "datasets": 2,
    "metrics": 2,
    "novelty": 2,
    "cascade": 2,
    "wrappers": 3,
    "svm": 3,
    "hidden": 3,
    "explore": 4,
    "plot": 5,
    "serve": 5,
}
SHARED = "_core", "_gates"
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


def test_no_package_imports_what_is_private_to_another():
    for path in MODULES:
        for parts in imports(path):
            if parts[0] == "skreject" and parts[1] not in (path.parent.name, *SHARED):
                assert not any(part.startswith("_") for part in parts), (path, parts)


def test_no_package_reads_the_private_attributes_of_another():
    @cache
    def private(path):
        return list(find_private(path))

    def find_private(path):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            name = getattr(node, "attr", None) or getattr(node, "name", None)
            if name and name.startswith("_") and not name.startswith("__"):
                owner = getattr(node, "value", None)
                yield name, owner is None or getattr(owner, "id", "") in ("self", "cls")

    for path in MODULES:
        names = [each for file in path.parent.glob("*.py") for each in private(file)]
        foreign = {name for name, _ in private(path)} - {n for n, own in names if own}
        # Subclasses extend their base's table. The others are of the standard library.
        allowed = {"_parameter_rules", "_replace", "_asdict", "_getframe"}
        if (
            path.name == "_jit.py"
        ):  # numba has no public way to give a function a cache.
            allowed.add("_cache")
        assert foreign <= allowed, path


def test_gates_know_no_estimator():
    used = {parts[0] for p in ROOT.glob("skreject/_gates/*.py") for parts in imports(p)}
    assert "numpy" in used
    assert "sklearn" not in used


@pytest.mark.parametrize(
    ("names", "home"),
    [
        ({"narwhals", "_safe_indexing"}, ["tables.py"]),
        # The learner rates its candidates side by side, each through the fold loop.
        ({"Parallel"}, ["folds.py", "_search.py"]),
    ],
)
def test_frames_and_folds_have_one_home(names, home):
    users = [p.name for p in MODULES if any(names & set(each) for each in imports(p))]
    assert users == home


def test_only_public_scikit_learn_is_imported():
    names = {
        part
        for path in MODULES
        for parts in imports(path)
        if parts[0] == "sklearn"
        for part in parts
    }
    assert {part for part in names if part.startswith("_")} == {"_safe_indexing"}


@pytest.mark.parametrize("package", ["", *(f".{p}" for p in RANK if p not in SHARED)])
def test_public_names_are_listed_and_documented(package):
    module = importlib.import_module(f"skreject{package}")
    public = {
        key
        for key, value in vars(module).items()
        if key[0] != "_" and not inspect.ismodule(value)
    }
    assert public <= set(module.__all__)
    assert all(getattr(module, key).__doc__ for key in module.__all__)


def test_every_estimator_cites_its_papers():
    classes = [c for c in vars(skreject).values() if hasattr(c, "get_params")]
    assert len(classes) >= 13
    assert [c for c in classes if "References\n" not in c.__doc__] == []


@pytest.mark.parametrize("model", every_rejector(), ids=name)
def test_every_parameter_is_documented(model):
    assert all(
        f"    {parameter} : " in model.__doc__ or f"\n{parameter} : " in model.__doc__
        for parameter in model.get_params(deep=False)
    )
