"""The spread, the distance and the draws, against the same quantities written out row by row."""

import json
from dataclasses import replace

import numpy as np
import pytest
import xarray
from scipy.spatial.distance import cdist

from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.folds import event_dyads
from doe_dask.ensemble.model import Ensembles, by_row
from doe_dask.ensemble.questions import as_scores
from doe_dask.store.codec import unpack
from doe_dask.store.draws import draws_by_year

KEYS = ["year", "ccode_a", "ccode_b"]
SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]
MEMORISER = {"algorithm": "knn", "features": ["components_year"], "params": {"k": 3}}


@pytest.fixture(scope="module")
def stored(demo_run):
    def load(name):
        return unpack(demo_run.read(f"model/{name}.npz"))

    model = load(json.loads(demo_run.read("model/index.json"))[0]["model"])
    world = load(model.world)
    rows = demo_run.scores(directed=True, years=[world.year[world.gaps.any(axis=1)][0]])
    a, b = (world.find(rows[side].to_numpy(), rows["year"].to_numpy()) for side in KEYS[1:])
    return model, load, world, rows, a, b


def test_spread_is_that_of_the_full_fits_whether_or_not_a_pair_has_disputes(demo_run, stored):
    model, load, world, rows, a, b = stored

    def by_ensemble_and_imputation(a, b):
        for m in range(2):
            members = tuple(replace(x, imputation=0) for x in model.members if x.imputation == m)
            alone = replace(model, members=members)
            for draw in range(2):
                pairs = world.pairs(a, b, np.full(len(a), draw))
                answers = Ensembles(alone, load).answers(len(pairs), by_row(pairs))
                yield as_scores(model.questions, answers)[0]

    directed, reverse = (np.array(list(by_ensemble_and_imputation(*s))) for s in ((a, b), (b, a)))
    held_out = np.isin(event_dyads(rows), model.dyads)
    assert 0 < rows["imputed"].mean() < 1
    for draws, table in [
        (directed[..., 2], rows),
        (
            (directed[..., 2] + reverse[..., 0]) / 2,
            demo_run.scores(directed=False, years=rows["year"]),
        ),
    ]:
        spread = np.where(
            rows["imputed"], draws.std(axis=0, ddof=1), draws[::2].std(axis=0, ddof=1)
        )
        gap = np.abs(table["pr_win_a"] - draws.mean(axis=0))
        assert gap[~held_out].max() < 1e-5 < gap[held_out].median()
        np.testing.assert_allclose(table["sd_win_a"], spread, atol=1e-5)


def test_distance_is_to_the_nearest_event_of_another_pair(stored, demo_study):
    model, _, world, rows, a, b = stored
    support = model.support
    states = np.c_[world.draws.mean(axis=0)[:, :6], world.year] / support.scale
    apart = cdist(np.c_[states[a], states[b]], np.c_[support.a, support.b])
    apart[event_dyads(rows)[:, None] == event_dyads(demo_study.events)] = np.inf
    np.testing.assert_allclose(rows["distance"], apart.min(axis=1) / support.radius, atol=1e-4)


def draws_of(run, directed=True):
    """Shape (draws, rows of the scores, classes)."""
    numbers = range(1, run.job.scoring.draws + 1)
    by_year = (draws_by_year(run, number, directed=directed) for number in numbers)
    return np.array([np.vstack([frame[SCORES] for frame in frames]) for frames in by_year])


def if_decided(probabilities):
    return probabilities[..., 0] / (probabilities[..., 0] + probabilities[..., 2])


@pytest.mark.parametrize("directed", [True, False])
def test_draws_are_centred_on_the_scores_and_give_their_errors(staged_run, directed):
    scores, draws = staged_run.scores(directed=directed), draws_of(staged_run, directed)
    errors = scores[[name.replace("pr_", "se_") for name in SCORES]].to_numpy()
    np.testing.assert_allclose(errors, draws.std(axis=0, ddof=1), rtol=0.01, atol=3e-5)
    spread = if_decided(draws).std(axis=0, ddof=1)
    np.testing.assert_allclose(scores["se_win_a_if_decided"], spread, rtol=0.01, atol=3e-4)
    off_centre = draws.mean(axis=0) - scores[SCORES].to_numpy()
    assert np.abs(off_centre.mean(axis=0)).max() < 0.1 * errors.mean()
    assert np.abs(off_centre).mean() < 0.3 * errors.mean()


def test_xarray_reads_the_draws(staged_run):
    cube = xarray.open_zarr(f"{staged_run.store}/draws.zarr")
    assert cube["pr_win_a"].dims == ("draw", *KEYS)
    third = cube.sel(draw=3).to_dataframe(KEYS).dropna()
    np.testing.assert_allclose(third[SCORES], draws_of(staged_run)[2], atol=5e-5)


def test_a_draw_keeps_a_pairs_outcomes_out(run_cheaply, with_events, demo_study):
    """A lone candidate leaves the weights nothing to carry."""
    events = demo_study.events
    own = event_dyads(events) == np.bincount(event_dyads(events)).argmax()
    job = {"scoring.draws": 3, "imputations": 1, "candidates.memoriser": MEMORISER}
    others = ("null_model", "capability_ratio", "ordered_logit", "knn")
    job |= {f"candidates.{name}": False for name in others}
    before, after = (
        run_cheaply(job | with_events(np.where(own, outcome, events["outcome"])))
        for outcome in (0, 2)
    )
    pair = event_dyads(before.scores(directed=True)) == event_dyads(events)[own][0]
    moved = np.abs(draws_of(before) - draws_of(after))
    assert moved[:, pair].max() < 1e-4 < 0.05 < moved[:, ~pair].max()


def test_no_draw_ranks_a_state_above_one_that_has_more_of_everything(run_cheaply, staged_job):
    """Among the pairs without disputes, which one model scores."""
    run = run_cheaply({"simulation.disputes": 120}, job=staged_job)
    scores = run.scores(directed=True)
    amounts = run.table("scoring_imputations.parquet").groupby(["year", "ccode"])[list(COMPONENTS)]
    plain = ~scores["imputed"] & ~np.isin(
        event_dyads(scores), event_dyads(run.table("events.parquet"))
    )
    p, compared = if_decided(draws_of(run)), 0
    for (year, _), rows in scores[plain].groupby(["year", "ccode_b"]):
        of_a = amounts.first().loc[year].loc[rows["ccode_a"]].to_numpy()
        stronger, weaker = np.nonzero((of_a[:, None] > of_a).all(axis=2))
        assert (p[:, rows.index[stronger]] >= p[:, rows.index[weaker]] - 1e-3).all()
        compared += len(stronger)
    assert compared > 1000
