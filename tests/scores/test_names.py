"""The plain names of models and variables."""

import pytest

from doe_dask.job import built_in_jobs
from doe_dask.job.loading import load_job
from doe_dask.job.schema import Job
from doe_dask.scores.descriptions import algorithm_in_words, codebook, features_in_words
from doe_dask.scores.names import model_names, table_name, variable_name, variable_unit


@pytest.mark.parametrize("name", built_in_jobs())
def test_all_that_a_built_in_job_has_is_named_and_described_apart(name):
    job = load_job(name)
    names = model_names(job)
    assert len(set(names.values())) == len(names)
    assert [plain for plain in names.values() if "_" in plain or ":" in plain] == []
    described = [
        (algorithm_in_words(declared), features_in_words(features, job))
        for declared in job.candidates.values()
        for features in declared.features
    ]
    assert len(set(described)) == len(described)
    for table, spec in job.covariates.items():
        for plain in (table_name(table, job), *(variable_name(c, job) for c in spec.columns)):
            assert plain[0].isupper()
            assert "_" not in plain


def test_a_users_own_things_keep_their_names():
    knn = {"algorithm": "knn", "features": ["year"]}
    table = {"file": "", "unit": "country-year", "columns": {"conflict": {}}}
    job = Job(
        candidates={"near": knn, "far": knn | {"params": {"k": 9}}}, covariates={"strikes": table}
    )
    assert model_names(job)["near"] == "Nearest neighbours on the year: near"
    assert model_names(job)["far"] == "Nearest neighbours on the year: far"
    assert variable_name("conflict", job) == "conflict"


def test_a_codebook_uses_the_same_names(demo_run):
    text = " ".join(codebook(demo_run, "directed", {}, []).split())
    for name in demo_run.table("leaderboard.csv").query("role == 'candidate'")["candidate"]:
        assert f"{model_names(demo_run.job)[name]} ({name})" in text


def test_money_has_its_currency_only_where_we_know_it():
    job = load_job("ready-made")
    assert variable_unit("gdp", job) == variable_unit("sdp", job) == "2011 dollars"
    assert "dollars" in variable_unit("milex", job)
    assert variable_unit("gdp_per_head", load_job("covariates")) == ""
