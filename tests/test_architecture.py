"""Imports point one way, and nothing is public by accident."""

import ast
import importlib
import inspect
import re
from collections import Counter
from functools import cache

import pytest

import skreject
from skreject import datasets, metrics, plot
from tests.helpers import ROOT, every_rejector, name

TABLE = (ROOT / "docs/development.md").read_text("utf-8").split("## Layout")[1]
#: The lines of the manual's table, each with the packages that it names.
LINES = [
    re.findall(r"`(\w+)`", line.split("|")[1])
    for line in TABLE.split("##")[0].splitlines()
    if line.startswith("| `")
]
RANK = {package: rank for rank, line in enumerate(LINES) for package in line}
MODULES = sorted(ROOT.glob("skreject/*/**/*.py"))
#: What loads a pickle, a purchase store or a skops file calls on `_migrations`.
DOORS = {"_utils/stored.py", "purchases/_database.py", "serve/_files.py"}
ARITHMETIC = """
_utils.logistic _utils.repeats _utils.sample _base.gate _base.rounding
_base.placement.oversampling calibration.logit_map metrics.curve wrappers.chow_rule
wrappers._coverage_gate guarantee._design guarantee._policy guarantee._theorem
guarantee._boundary guarantee._queue guarantee._ranking guarantee._streams
guarantee.planning.next_round guarantee.planning.rounds guarantee.planning.shortfall
guarantee.planning.forecast guarantee.planning.planner guarantee.planning.pool
guarantee.planning.rehearsal monitoring._debt monitoring._evidence monitoring._recent
svm._margin_gate cascade._saving cascade.route cascade.stopping explore._accuracy_gate
""".split()  # noqa: SIM905


def package_of(path):
    return path.relative_to(ROOT).parts[1]


def short(path):
    return path.relative_to(ROOT / "skreject").as_posix()


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (
                f"{node.module}.{alias.name}".split(".") for alias in node.names
            )
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_the_table_lists_every_package():
    assert set(map(package_of, MODULES)) == set(RANK)


def test_a_package_imports_only_those_above_it():
    for path in MODULES:
        own = package_of(path)
        used = {parts[1] for parts in imports(path) if parts[0] == "skreject"} - {own}
        if short(path) in DOORS:
            used.remove("_migrations")
        assert all(RANK[package] < RANK[own] for package in used), path


def test_no_package_imports_what_is_private_to_another():
    for path in MODULES:
        own = package_of(path)
        for parts in imports(path):
            if parts[0] == "skreject" and own not in (parts[1], "_migrations"):
                assert not any(part.startswith("_") for part in parts[2:]), path


def test_only_the_migrations_speak_of_old_versions():
    old = re.compile(r"[Vv]ersion 0\.\d|(old|stored) 0\.\d|old pickle|legacy")
    speakers = {package_of(p) for p in MODULES if old.search(p.read_text("utf-8"))}
    assert speakers == {"_migrations"}


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in MODULES
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_the_tests_mirror_the_packages_and_share_only_helpers():
    folders = {path.parent.name for path in ROOT.glob("tests/*/test_*.py")}
    assert folders == {package.strip("_") for package in RANK}
    for path in ROOT.glob("tests/**/*.py"):
        for parts in imports(path):
            assert parts[0] != "tests" or {"helpers", "stored"} & set(parts), path


def test_no_package_reads_the_private_attributes_of_another():
    @cache
    def private(path):
        return list(find_private(path))

    def find_private(path):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                yield node.target.id, True  # A field of a record.
            name = getattr(node, "attr", None) or getattr(node, "name", None)
            if name and name.startswith("_") and not name.startswith("__"):
                owner = getattr(node, "value", None)
                yield name, owner is None or getattr(owner, "id", "") in ("self", "cls")

    # What a base class defines is for its subclasses in any package.
    bases = [*ROOT.glob("skreject/_base/*.py"), ROOT / "skreject/wrappers/base.py"]
    for path in MODULES:
        files = [p for p in MODULES if package_of(p) == package_of(path)] + bases
        names = [each for file in files for each in private(file)]
        foreign = {name for name, _ in private(path)} - {n for n, own in names if own}
        # Subclasses extend their base's table. The others are of the standard library.
        allowed = {"_parameter_rules", "_replace", "_asdict", "_getframe"}
        if path.name == "jit.py":
            allowed.add("_cache")  # numba has no public way to give a function a cache.
        assert foreign <= allowed, path


def test_the_arithmetic_on_arrays_imports_no_scikit_learn():
    for module in ARITHMETIC:
        for parts in imports(ROOT / "skreject" / f"{module.replace('.', '/')}.py"):
            assert parts[0] != "sklearn", module
            if parts[0] == "skreject":
                used = {".".join(parts[1:]), ".".join(parts[1:-1])}
                assert used & set(ARITHMETIC), (module, parts)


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


@pytest.mark.parametrize("package", ["", *(f".{p}" for p in RANK if p[0] != "_")])
def test_public_names_are_listed_and_documented(package):
    module = importlib.import_module(f"skreject{package}")
    public = {
        key
        for key, value in vars(module).items()
        if key[0] != "_" and not inspect.ismodule(value)
    }
    listed = getattr(module, "__all__", [])
    assert public <= set(listed)
    assert all(getattr(module, key).__doc__ for key in listed)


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


def test_every_estimator_points_to_its_neighbours():
    for kind in (c for c in vars(skreject).values() if hasattr(c, "get_params")):
        section = inspect.getdoc(kind).split("See Also\n--------\n")[1].split("\n\n")[0]
        names = {line.split(" : ")[0] for line in section.splitlines()}
        assert names <= set(skreject.__all__) - {kind.__name__}, kind


@pytest.mark.parametrize("module", [skreject, metrics, plot, datasets])
def test_help_shows_every_signature_in_a_few_lines(module):
    for key in module.__all__:
        value = getattr(module, key)
        methods = inspect.getmembers(value, callable) if inspect.isclass(value) else []
        public = [method for name, method in methods if name[0] != "_"]
        for each in filter(callable, [value, *public]):
            is_ours = str(getattr(each, "__module__", "")).startswith("skreject.")
            if is_ours and each is not skreject.PurchaseError:
                assert "numpy." not in str(inspect.signature(each)), each
