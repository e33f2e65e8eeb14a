"""Stored work is reused when it still applies, and never otherwise."""

import io
import json
from contextlib import nullcontext

import pandas as pd
import pytest
from xgboost.core import XGBoostError

import doe_dask
from doe_dask.data.simulate import simulated_files
from doe_dask.ensemble.candidates import code_digest
from doe_dask.learners.ordered_logit import OrderedLogit
from tests.faults.harness import TINY, Interrupting, assert_same_scores, score_files
from tests.faults.witness import contents

pytestmark = pytest.mark.slow

FITS_A_CANDIDATE = 4  # three folds, and all the events
EVALUATION = {"evaluation": {"schemes": ["random"], "folds": 2, "repeats": 1}}
EXTRA = {"candidates.extra": {"algorithm": "ordered_logit", "features": ["components_year"]}}


def test_a_finished_run_is_left_alone(bench, finished, run_here):
    before = (finished / "run.json").read_bytes()
    run_here()
    assert not bench.computed()
    assert (finished / "run.json").read_bytes() == before


def test_a_finished_run_keeps_no_copy_of_its_inputs_or_results(undisturbed):
    assert not undisturbed.store.sizes("work/staged")
    assert not undisturbed.store.sizes("inputs")


@pytest.mark.parametrize("error", [RuntimeError("can't start new thread"), XGBoostError("memory")])
def test_a_failure_that_may_pass_is_never_a_result(
    bench, undisturbed, run_here, monkeypatch, error
):
    fit, failures = OrderedLogit._fit, 100

    def flaky(*arguments):
        nonlocal failures
        if arguments[1].shape[1] > 1 and (failures := failures - 1) >= 0:
            raise error
        return fit(*arguments)

    monkeypatch.setattr(OrderedLogit, "_fit", flaky)
    monkeypatch.setattr("doe_dask.ensemble.tuning._PAUSES", (0, 0))
    with pytest.raises(doe_dask.RunError, match=str(error)):
        run_here()
    failures = 2
    run = run_here()
    assert failures < 0
    assert run.table("failures.csv").empty
    assert_same_scores(run.store.url, undisturbed)


def test_an_added_candidate_is_the_only_one_fitted(bench, finished, run_here, tmp_path):
    run_here(EXTRA)
    computed = bench.computed()
    assert (computed["impute"], computed["fit"]) == (0, FITS_A_CANDIDATE)
    assert_same_scores(finished, run_here(EXTRA, out=tmp_path / "fresh"))


def test_only_added_years_are_scored(bench, finished, run_here, tmp_path):
    wider = {"scoring.years": [1988, 1998]}
    run_here(wider)
    computed = bench.computed()
    assert (computed["impute"], computed["fit"], computed["score"]) == (0, 0, 3)
    assert_same_scores(finished, run_here(wider, out=tmp_path / "fresh"))


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 4},
        {"folds": 4},
        {"imputer": "bootstrap-em"},
        {"data.years": [1982, 1999]},
        {"candidates.ordered_logit.features": ["components_year"]},
        {"scoring.years": [1992, 1993]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_setting_is_another_job(finished, run_here, undisturbed, tmp_path, change):
    with pytest.raises(doe_dask.InputError, match=f"differs in .*{next(iter(change))}"):
        run_here(change)
    assert_same_scores(finished, undisturbed)
    run_here(change, replace=True)
    assert_same_scores(finished, run_here(change, out=tmp_path / "fresh"))
    assert score_files(finished) != score_files(undisturbed.store.url)


def test_a_changed_file_is_another_job(bench, run_here, tmp_path):
    job, paths = doe_dask.load_job(TINY), {}
    files = simulated_files(job.simulation).values()
    for role, content in zip(("capabilities", "disputes", "participants"), files, strict=False):
        paths[f"data.{role}"] = str(tmp_path / f"{role}.csv")
        (tmp_path / f"{role}.csv").write_bytes(content)
    options = {"job": job.model_copy(update={"simulation": None}), "overrides": paths}
    before = score_files(run_here(**options).store.url)

    table = pd.read_csv(io.BytesIO((tmp_path / "capabilities.csv").read_bytes()))
    table.loc[table.index[table["year"] == 1993][0], "tpop"] = 12345
    table.to_csv(tmp_path / "capabilities.csv", index=False)
    with pytest.raises(doe_dask.InputError, match=r"the file for data\.capabilities"):
        run_here(**options)
    run_here(**options, replace=True)
    assert_same_scores(bench.out, run_here(**options, out=tmp_path / "fresh"))
    assert score_files(bench.out) != before


@pytest.fixture
def upgrade(monkeypatch):
    """A release in which one algorithm has a new version."""

    def install(algorithm):
        monkeypatch.setattr(
            "doe_dask.stages.fitting.code_digest",
            lambda name: "new" if name == algorithm else code_digest(name),
        )
        monkeypatch.setattr("doe_dask.store.manifest.package_digest", lambda: "new")

    return install


def test_an_upgrade_refits_what_changed_but_only_when_asked(bench, finished, run_here, upgrade):
    upgrade("class_shares")
    before = contents(finished)
    for change in (None, EXTRA, {"scoring.years": [1990, 1998]}):
        with pytest.raises(doe_dask.InputError, match=r"other software made the scores.*--replace"):
            run_here(change)
    assert contents(finished) == before
    run_here(replace=True)
    assert bench.computed()["fit"] == FITS_A_CANDIDATE
    before = contents(finished)
    run_here(replace=True)  # as when Kubernetes restarts a runner that had just finished
    assert contents(finished) == before


@pytest.mark.parametrize(
    ("name", "counts"),
    [("numpy", True), ("pandas", True), ("python", False), ("dask", False), ("zarr", False)],
)
def test_only_what_can_change_a_number_is_an_upgrade(bench, finished, run_here, name, counts):
    record = json.loads((finished / "run.json").read_bytes())
    for holder in (record, record["origins"]["scores"]):
        holder["versions"][name] += "9"  # another patch release
    (finished / "run.json").write_text(json.dumps(record))
    before = contents(finished)
    with pytest.raises(doe_dask.InputError, match=name) if counts else nullcontext():
        run_here()
    assert contents(finished) == before


def test_an_unfinished_run_resumes_after_an_upgrade(bench, run_here, undisturbed, upgrade):
    with pytest.raises(KeyboardInterrupt):
        run_here(listener=Interrupting("fit"))
    upgrade("class_shares")
    run_here()
    assert_same_scores(bench.out, undisturbed)


def test_an_evaluation_may_join_old_scores_but_not_replace_an_old_one(
    finished, run_here, undisturbed, upgrade, monkeypatch
):
    upgrade("ordered_logit")
    run_here(EVALUATION, function=doe_dask.evaluate_job)
    monkeypatch.setattr("doe_dask.store.manifest.package_digest", lambda: "newer")
    with pytest.raises(doe_dask.InputError, match="other software made the evaluation"):
        run_here(EVALUATION, function=doe_dask.evaluate_job)
    run_here(EVALUATION, function=doe_dask.evaluate_job, replace=True)
    assert_same_scores(finished, undisturbed)


def test_an_evaluation_does_not_outlive_the_code_that_made_it(bench, run_here, upgrade):
    run_here(EVALUATION, function=doe_dask.evaluate_job)
    assert run_here().has_table("evaluation.csv")
    upgrade("ordered_logit")
    assert not run_here(replace=True).has_table("evaluation.csv")
    assert not (bench.out / "tables/evaluation.csv").exists()


def test_a_first_run_does_not_withdraw_an_old_evaluation_unasked(run_here, upgrade):
    run_here(EVALUATION, function=doe_dask.evaluate_job)
    upgrade("ordered_logit")
    with pytest.raises(doe_dask.InputError, match="other software made the evaluation"):
        run_here()


@pytest.mark.parametrize("name", ["thesis.tex", "run.json", "work/notes.txt"])
@pytest.mark.parametrize("replace", [False, True])
def test_a_folder_of_other_files_is_refused_untouched(bench, run_here, name, replace):
    (bench.out / name).parent.mkdir(parents=True)
    (bench.out / name).write_text(json.dumps({"mine": True}))
    before = sorted(bench.out.rglob("*"))
    with pytest.raises(doe_dask.InputError, match="not a run's"):
        run_here(replace=replace)
    assert sorted(bench.out.rglob("*")) == before


def test_a_file_is_not_a_folder(bench, run_here):
    bench.out.write_text("mine")
    with pytest.raises(doe_dask.InputError, match="is a file"):
        run_here()
    assert bench.out.read_text() == "mine"


def test_a_lost_manifest_costs_no_fit(bench, finished, run_here, undisturbed):
    (finished / "run.json").write_text("{")
    with pytest.raises(doe_dask.InputError, match="add --replace"):
        run_here()
    run_here(replace=True)
    assert not bench.computed()
    assert_same_scores(finished, undisturbed)
