import pytest

from doe_dask import InputError, check_job, init_job, load_job
from doe_dask.job.loading import built_in_jobs, parse_overrides
from tests.stages.conftest import ALGORITHMS


def write(tmp_path, text, name="job.toml"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def test_the_built_in_jobs():
    names = {
        "demo",
        "quick",
        "paper",
        "latest",
        "overnight",
        "flexible",
        "past-only",
        "covariates",
        "ready-made",
    }
    recipes = {"vdem", "polity5", "maddison", "pwt", "world-bank", "sipri", "ucdp", "ideal-points"}
    assert set(built_in_jobs()) == {*names, *recipes, "published"}


@pytest.mark.parametrize("name", built_in_jobs())
def test_a_copy_is_the_same_job_and_is_never_overwritten(tmp_path, name):
    path = init_job(name, tmp_path / "mine.toml")
    assert load_job(path) == load_job(name)
    with pytest.raises(InputError, match="exists"):
        init_job("demo", path)


def test_overrides_are_toml_or_bare_text():
    given = ["folds=3", "scoring.years=[1950, 1960]", "data.disputes=MIDA 5.0.csv"]
    job = load_job("quick", parse_overrides([*given, "candidates.svm=false"]))
    assert (job.folds, job.scoring.years, job.data.disputes) == (3, [1950, 1960], "MIDA 5.0.csv")
    assert "svm" not in job.candidates
    assert job.data.capabilities == "NMC_v4_0.csv"


def test_files_are_found_beside_the_job_that_names_them(tmp_path):
    (tmp_path / "base").mkdir()
    write(tmp_path, "", "base/nmc.csv")
    write(tmp_path, '[data]\ncapabilities = "nmc.csv"', "base/job.toml")
    job = load_job(write(tmp_path, '\ufeffextends = "base/job.toml"\r\nfolds = 4'))
    assert job.data.capabilities == str(tmp_path / "base" / "nmc.csv")
    assert job.candidates == load_job("latest").candidates


@pytest.mark.parametrize("name", ["t.csv#decimal=point", "no#1.xlsx#Data", "a.zip#in/t.csv"])
def test_a_file_with_a_choice_is_found_beside_the_job(tmp_path, name):
    write(tmp_path, "", name.rpartition("#")[0])
    job = load_job(write(tmp_path, f'[data]\ncapabilities = "{name}"'))
    assert job.data.capabilities == f"{tmp_path / name.rpartition('#')[0]}#{name.split('#')[-1]}"


def test_a_grid_is_replaced_whole():
    job = load_job("paper", {"candidates.nets.grid": {"size": [3]}})
    assert job.candidates["nets"].grid == {"size": [3]}
    job = load_job("paper", {"candidates.nets.grid.size": [3]})
    assert len(job.candidates["nets"].grid["decay"]) == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("imputatons = 3", "unknown key 'imputatons'. Did you mean 'imputations'"),
        ("scoring.year = [1, 2]", "unknown key 'scoring.year'. Did you mean 'years'"),
        ("candidates.knn.grids = {}", "Did you mean 'grid'"),
        ("candidates.knnn = false", "no 'knnn' to leave out. Did you mean 'knn'"),
        ("folds = 1", "folds: .* 2, not 1"),
        ("folds = 'ten'", "folds: .*integer"),
        ("scoring.years = [1990, 1960]", r"\[first, last\]"),
        ("scoring.years = [1950, 2050]", "1950 to 1999"),
        ("data.capabilities = 'NMC_v4_0.csv'", "simulation"),
        ("folds = = 3", "line 2"),
        ("candidates.knn.algorithm = 'kn'", "Did you mean 'knn'"),
        ("candidates.knn.algorithm = 'os.system'", "not a scikit-learn estimator"),
        ("candidates.knn.algorithm = 'no.such.Thing'", "cannot import"),
        (
            "candidates.x = {algorithm='sklearn.linear_model.Ridge', features=['year']}",
            "classifier",
        ),
        ("candidates.knn.grid.k = [5, 0]", "candidates.knn: k must be"),
        ("candidates.forest.params.ntrees = 5", "Did you mean 'n_trees'"),
        ("candidates.knn.features = ['component']", "Did you mean 'components'"),
        ("candidates.null_model.algorithm = 'knn'", "is taken"),
        ("features.f.columns = ['milx']\ncandidates.knn.features = ['f']", "Did you mean 'milex'"),
        ("features.f.columns = ['milex']", "no candidate uses"),
    ],
)
def test_mistakes_are_named_before_any_work(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        check_job(write(tmp_path, f"extends = '{ALGORITHMS}'\n{text}"))


def test_a_base_that_two_jobs_share_does_not_undo_the_first(tmp_path):
    write(tmp_path, 'extends = "latest"\nfolds = 3\nimputations = 2', "mine.toml")
    job = load_job(write(tmp_path, 'extends = ["mine.toml", "vdem", "pwt"]'))
    assert (job.folds, job.imputations, list(job.covariates)) == (3, 2, ["vdem", "pwt"])


@pytest.mark.parametrize("text", ["", "\ufeff\r\n", "# extends = 'latest'\n"])
def test_an_empty_job_is_an_error(tmp_path, text):
    with pytest.raises(InputError, match="is empty"):
        load_job(write(tmp_path, text))


@pytest.mark.parametrize("path", [r"C:\Users\me\nmc.csv", r"C:\temp\nmc.csv", r"data\nmc.csv"])
def test_a_windows_path_between_double_quotes(tmp_path, path):
    with pytest.raises(InputError, match=r"line 2: .*backslash") as stop:
        load_job(write(tmp_path, f'[data]\ncapabilities = "{path}"'))
    assert str(stop.value).endswith(f"'{path}'")
    for written in f"'{path}'", '"' + path.replace("\\", "\\\\") + '"':
        text = f'[data]\n# capabilities = "{path}"\ncapabilities = {written}'
        assert load_job(write(tmp_path, text)).data.capabilities == path


def test_a_job_cannot_extend_itself(tmp_path):
    with pytest.raises(InputError, match="extends itself"):
        load_job(write(tmp_path, 'extends = "job.toml"'))


def test_a_job_holds_only_the_library_for_its_outcomes():
    job = load_job("latest")
    assert {candidates.stage for candidates in job.candidates.values()} == {"decided", "winner"}
    assert "nets" in load_job("latest", {"candidates.nets.stage": "all"}).candidates
    for start in ("latest", job):
        own = load_job(start, {"events.file": "mine.csv", "candidates.nets": False})
        assert {"forest", "nets"} & set(own.candidates) == {"forest"}


@pytest.mark.parametrize(
    ("name", "seen"), [("latest", "other_pairs"), ("past-only", "past"), ("paper", "all")]
)
def test_a_job_says_what_its_scores_have_seen(name, seen):
    assert load_job(name).seen == seen
