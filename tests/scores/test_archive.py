import io
import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import doe_dask
from doe_dask import InputError, archive_scores, export_scores, merge_scores, open_run
from doe_dask.data.study import COMPONENTS
from doe_dask.store import undirected
from doe_dask.store.changes import differences
from doe_dask.store.manifest import Manifest

KEYS = ["ccode_a", "ccode_b", "year"]
TINY = """
imputations = 1
folds = 2
simulation = { states = 8, years = [1990, 1993], disputes = 60 }
candidates.logit = { algorithm = "ordered_logit", features = ["capability_ratio"] }

[covariates.trade]
file = "private/trade.csv#header=1"
unit = "country"
columns.trade = {}

[features.trade]
columns = ["trade"]

[candidates.trade]
algorithm = "ordered_logit"
features = ["trade"]
"""


def members(path):
    with zipfile.ZipFile(path) as zipped:
        return {name.partition("/")[2]: zipped.read(name) for name in zipped.namelist()}


@pytest.fixture(scope="module")
def archive(run, tmp_path_factory):
    return archive_scores(run, tmp_path_factory.mktemp("archive") / "a.zip", draws=True).out


@pytest.fixture(scope="module")
def computed(tmp_path_factory, client):
    """A real run on a file of the user's, and its archive."""
    folder = tmp_path_factory.mktemp("computed")
    (folder / "private").mkdir()
    rows = "".join(f"{ccode},{ccode % 5}\n" for ccode in range(1, 9))
    (folder / "private" / "trade.csv").write_text(f"ccode,trade\n{rows}")
    (folder / "job.toml").write_text(TINY)
    run = doe_dask.run_job(folder / "job.toml", folder / "run", cluster=client)
    archive_scores(run, folder / "a.zip")
    return folder


@pytest.mark.parametrize(
    "options",
    [{"directed": True}, {"directed": False}, {"directed": False, "initiator_probability": 0.7}],
)
def test_merges_and_exports_equal_those_from_the_run(run, archive, tmp_path, options):
    run.scores(directed=True, years=[1994, 1995])[KEYS].to_csv(tmp_path / "in.csv", index=False)
    written = {}
    for name, source in (("run", run), ("archive", archive)):
        folder, asked = tmp_path / name, {"details": True, "draws": 1, **options}
        merge_scores(source, tmp_path / "in.csv", folder / "m.csv", **asked)
        export_scores(source, folder / "e.csv", years=[1995], **asked)
        written[name] = {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*.*")}
    assert len(written["run"]) == 6 and written["run"] == written["archive"]


def test_other_classes_and_flags_come_back_bit_for_bit(odd_run, tmp_path):
    archived = open_run(archive_scores(odd_run, tmp_path / "a.zip").out)
    for directed in (True, False):
        assert archived.scores(directed=directed).equals(odd_run.scores(directed=directed))
    files = members(tmp_path / "a.zip")
    assert "pr_war" not in pd.read_parquet(io.BytesIO(files[undirected.remainder_path(1990)]))
    assert all(b"SIMULATED" in files[f"{name}.txt"] for name in ("README", "codebook", "methods"))
    assert b"not held out" in b" ".join(files["methods.txt"].split())


def test_undirected_scores_that_do_not_follow_from_the_directed_are_kept_whole(run):
    directed, averaged = (next(run.scores_by_year(directed=kind)) for kind in (True, False))
    averaged.loc[9, "pr_win_a"] += 1e-15
    files = {
        "scores/directed/1990.parquet": directed,
        undirected.remainder_path(1990): undirected.remainder(
            directed, averaged, run.manifest.outcomes
        ),
    }
    rebuilt = undirected.rebuild(lambda path: files[path].to_parquet(), 1990, run.manifest.outcomes)
    assert pd.read_parquet(io.BytesIO(rebuilt)).equals(averaged)


def test_the_documents_state_the_run_s_facts(run, archive):
    files = {
        name: " ".join(c.decode().split()) for name, c in members(archive).items() if ".txt" in name
    }
    facts = ("1,234", "Disputes 1.0", "1990 to 1999", "are held out", "3 refits", run.scores_id)
    assert [fact for fact in facts if fact not in files["methods.txt"]] == []
    assert "d" * 64 in files["codebook.txt"] and "se_win_a_if_decided" in files["codebook.txt"]
    assert "The citation of the disputes." in files["citations.txt"]
    assert files["requirements.txt"] == "doe-dask==0"


def test_the_same_run_gives_the_same_bytes(run, archive, tmp_path):
    again = archive_scores(run, tmp_path / "again.zip", draws=True)
    assert Path(again.out).read_bytes() == Path(archive).read_bytes()
    assert again.size == Path(archive).stat().st_size


def test_mistakes(run, odd_run, archive, tmp_path):
    bare = archive_scores(run, tmp_path / "bare.zip").out
    with pytest.raises(InputError, match="archive made with --draws"):
        export_scores(bare, tmp_path / "s.csv", draws=True)
    with pytest.raises(InputError, match="holds no draws"):
        archive_scores(odd_run, tmp_path / "a.zip", draws=True)
    with pytest.raises(InputError, match="--replace"):
        archive_scores(run, bare)
    with pytest.raises(InputError, match="an archive already"):
        archive_scores(archive, tmp_path / "a.zip")
    with pytest.raises(InputError, match="only `doe run` can replay"):
        doe_dask.load_job(archive)


def test_unzipped_it_is_plain_parquet_and_still_opens(run, archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    folder = tmp_path / run.scores_id
    stored = run.scores(directed=True).drop(columns="pr_win_a_if_decided")
    assert pd.read_parquet(folder / "scores" / "directed").equals(stored)
    assert open_run(folder).scores(directed=False).equals(run.scores(directed=False))


@pytest.mark.slow
def test_it_holds_no_capabilities_disputes_model_or_path(computed):
    def holds_data(name, content):
        read = {".parquet": pd.read_parquet, ".csv": pd.read_csv}.get(Path(name).suffix)
        columns = set(read(io.BytesIO(content))) if read else set()
        return name.endswith(".npz") or bool(
            columns & {*COMPONENTS, "cinc", "trade", "event", "outcome"}
        )

    run, files = open_run(computed / "run"), members(computed / "a.zip")
    assert sum(holds_data(path, run.read(path)) for path in run.files) > 5
    assert [name for name, content in files.items() if holds_data(name, content)] == []
    assert {Path(name).suffix for name in files} == {".parquet", ".csv", ".json", ".txt"}
    assert "private" in (computed / "run" / "run.json").read_text()
    assert not [name for name, content in files.items() if b"private" in content]
    assert (
        json.loads(files["run.json"])["job"]["covariates"]["trade"]["file"] == "trade.csv#header=1"
    )


@pytest.mark.slow
def test_a_replay_says_whether_the_scores_are_the_same(computed, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (sent := tmp_path / "sent").mkdir()
    shutil.copy(computed / "a.zip", sent)
    with pytest.raises(InputError, match=r"trade\.csv"):
        doe_dask.replay_job(sent / "a.zip", cluster=client)
    trade = Path(shutil.copy(computed / "private" / "trade.csv", sent))

    replayed = doe_dask.replay_job(sent / "a.zip", cluster=client)
    assert replayed.same and replayed.changes == [] and "came out the same" in str(replayed)
    alone = shutil.copy(computed / "run" / "run.json", sent / "alone.json")
    assert doe_dask.replay_job(alone, "runs/a-replay", cluster=client).same

    trade.write_text(trade.read_text().replace(",3\n", ",30\n"))
    changed = doe_dask.replay_job(sent / "a.zip", "changed", cluster=client)
    before, after = (
        run.scores(directed=True).filter(regex="^pr_(?!.*decided)")
        for run in (replayed.run, changed.run)
    )
    assert changed.largest_difference == (before - after).abs().max(axis=None) > 1e-6
    assert changed.same is False and "the file for covariates.trade" in str(changed)


@pytest.mark.slow
def test_another_choice_of_one_file_is_another_job(computed):
    text = (computed / "run" / "run.json").read_bytes()
    old, new = (Manifest.parse(text.replace(b"#header=1", c), "") for c in (b"#A", b"#B"))
    assert differences(old, new) == {"covariates.trade.file": ("#A", "#B")}


@pytest.mark.slow
def test_a_replay_never_writes_into_the_original(computed):
    with pytest.raises(InputError, match="is the original"):
        doe_dask.replay_job(computed / "run" / "run.json", computed / "run", replace=True)
