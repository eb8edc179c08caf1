"""The manual's code runs, and the examples show what the manual says."""

import re
import runpy

import pytest

from tests.helpers import ROOT
from tests.stored.names import names_pickled_by, names_stored

BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_a_stored_file_covers(namespace):
    """Only a name that some stored file holds is safe from being moved unnoticed."""
    assert names_pickled_by(namespace.values()) - names_stored() == set()


def run(example):
    namespace = runpy.run_path(str(ROOT / "docs/examples" / example))
    assert_a_stored_file_covers(namespace)
    return namespace


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
@pytest.mark.filterwarnings("error::FutureWarning")
def test_code_blocks(page):
    namespace = {"__name__": "manual"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)
        assert_a_stored_file_covers(namespace)


@pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]


def test_quickstart(capsys):
    run("quickstart.py")
    lines = capsys.readouterr().out.splitlines()[1:-3]
    never, *rejecting = (float(line[20:].split()[2]) for line in lines)
    assert len(rejecting) == 4
    assert min(rejecting) < never


def test_triage(tmp_path):
    found = run("triage.py")
    answered = found["y_pred"] != "doctor"
    plain, learned = (
        line.get_xdata()[0] for line in found["ax"].lines if line.get_zorder() == 3
    )
    assert answered.mean() == pytest.approx(learned)
    assert learned > plain
    assert (found["y_pred"] != found["y_test"])[answered].mean() < 0.05
    assert (tmp_path / "triage.png").exists()


def test_reject_region():
    titles = [ax.get_title() for ax in run("reject_region.py")["axes"]]
    coverages = [int(re.search(r"coverage (\d+)", title)[1]) for title in titles]
    assert coverages == sorted(set(coverages))


def test_hidden_class(capsys):
    hidden, plain = run("hidden_class.py")["left"].lines
    assert hidden.get_ydata()[-1] > 0.25 > 0.05 > plain.get_ydata()[-1]
    single, cascade = (
        float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[-2:]
    )
    assert cascade > single + 0.1


def test_lab_tests(tmp_path):
    found = run("lab_tests.py")
    model, new, truth = found["model"], found["visits"][1500:], found["y"][1500:]
    assert "sodium" not in model.selected_
    assert found["spend"] < 0.5 * sum(found["prices"].values())
    assert found["total"] < 0.7 * 1000 * (
        1 - model.layers_[0].score(new.drop(columns="visit"), truth)
    )
    assert len(list(tmp_path.glob("lab_tests_*.png"))) == 2


def test_name_the_class(tmp_path):
    found = run("name_the_class.py")
    assert found["learner"].found_
    assert not found["control"].found_
    assert len(set(found["shown"])) == 20
    assert set(found["truth"][found["shown"]]) == {4}
    assert found["again"] == 0
    is_four, called_four = found["truth"][found["test"]] == 4, found["answers"] == 4
    assert min(is_four[called_four].mean(), called_four[is_four].mean()) >= 0.9
    assert len(list(tmp_path.glob("name_the_class_*.png"))) == 2


def test_credit_policy():
    found = run("credit_policy.py")
    results = found["results"]
    # The veto's own model travels with it, and is not looked up among the globals.
    assert found["promised"].veto_.args == (found["short_staffed"],)
    assert results["promised"]["approvals that are bad"] < 0.02
    assert results["promised"]["declines that are good"] < 0.1
    assert results["5% referred"]["referred"] == pytest.approx(0.05, abs=0.01)
    assert min(results, key=lambda name: results[name]["dollars a loan"]) == "cheapest"


def test_from_logits():
    found = run("from_logits.py")
    answered = found["answers"] != -1
    assert answered.mean() > 0.6
    assert (found["answers"] != found["labels"][5000:])[answered].mean() < 0.02


def test_drift(tmp_path):
    found = run("drift.py")
    (alarm,), log = found["alarms"], found["log"]
    assert found["DRIFT_DAY"] <= alarm < found["DRIFT_DAY"] + 7
    assert log.vetoed.idxmax() == 6
    assert log["wrong among answers"][alarm:].mean() < 0.05
    assert (tmp_path / "drift.png").exists()


def test_few_labels(tmp_path):
    found = run("few_labels.py")
    forecasts = [plan.coverage for plan in found["plans"]]
    assert forecasts[0] < found["plan"].coverage < forecasts[-1]
    assert found["accepted"].mean() == found["model"].coverage_ > 0.4
    assert found["risk"] < 0.05
    assert (tmp_path / "few_labels.png").exists()


def test_error_budget(tmp_path):
    found = run("error_budget.py")
    answers, errors = found["answers"], found["errors"]
    assert sum(errors) < 0.055 * sum(answers)
    assert sum(answers[130:150]) < 0.1 * sum(answers[100:120])
    assert sum(answers[-50:]) > 0.8 * sum(answers[70:120])
    assert (tmp_path / "error_budget.png").exists()
