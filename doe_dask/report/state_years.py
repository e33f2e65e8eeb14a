"""
What the explorer shows of each state in each year: its inputs, its strength, and each input's part.

The parts of every pair would not fit in a page. So each state has its own, and a pair's are the
differences of its two states', which come near to those of `explain_dyad` if the models add up.
Capabilities do not add up within CINC, so its part is shared out for each pair, from its slope.
"""

import json
import math
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import comb

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.study import CODE_LIMIT, COMPONENTS, Variable
from doe_dask.ensemble.cases import Cases, CaseScorer
from doe_dask.ensemble.effects import split_log_odds, usual_value
from doe_dask.ensemble.folds import dyad_ids
from doe_dask.ensemble.losses import off_the_bounds
from doe_dask.ensemble.model import Ensembles, by_row
from doe_dask.ensemble.questions import DECIDED, chances
from doe_dask.features.world import CINC, Pairs, World
from doe_dask.report.reading import data_terms, three_digits
from doe_dask.scores.names import COW_MULTIPLE, UNITS, variable_name, variable_unit
from doe_dask.scores.what_if import StoredModels
from doe_dask.store import layout
from doe_dask.store.codec import unpack
from doe_dask.store.run import Run

# Forests and the like would take minutes to ask, and their parts would then fail the check.
LOGITS = {"class_shares", "contest", "ordered_logit", "pair_logit"}
CHECKED_PAIRS = 8
AMONG = 10  # the states of most CINC: readers look these up, and close pairs show an error most
MOST_ERROR = 0.1  # of the parts of those pairs, as a share of their size
_YEARS_A_PAIR = 3  # from which a held-out pair's factors are found
# From the log CINC of every mixture of two states' capabilities, each one's Shapley value.
_N = len(COMPONENTS)
_KEPT = np.array(list(product((0, 1), repeat=_N)))
_SHAPLEY = (2 * _KEPT - 1) / (_N * comb(_N - 1, _KEPT.sum(axis=1)[:, None] - _KEPT))


def _inputs(world: World) -> list[int]:
    return [j for j, name in enumerate(world.scales.names) if name != CINC.name]


def _typical(world: World, draws: Floats, middle: Any = np.mean) -> Floats:
    """Over the imputations: the `middle`, or the commonest category."""
    values = middle(draws, axis=0)
    for j, scale in enumerate(world.scales.states):
        if scale.variable.kind == "categorical":
            levels = np.arange(len(scale.variable.levels))
            values[:, j] = (draws[..., j, None] == levels).sum(axis=0).argmax(axis=1)
    return np.asarray(values)


def _through_cinc(a: Floats, b: Floats, totals: Floats) -> Floats:
    """Each capability's part in the log of the ratio of two CINCs, as in assets/parts.js."""
    a, b = (values[:_N].clip(0) / np.where(totals > 0, totals, np.inf) for values in (a, b))
    return np.asarray(np.log(np.maximum(_KEPT @ a + (1 - _KEPT) @ b, 1e-12)) @ _SHAPLEY)


def _between(a: Floats, b: Floats) -> Floats:
    """The differences of two states' parts, and last the mean of their slopes on log CINC."""
    return np.c_[(a - b)[:, :-1], (a + b)[:, -1] / 2]


def _gains(scorer: CaseScorer, rows: Ints, own: Floats, others: Floats, ccodes: Ints) -> Floats:
    """
    By row and input: the undirected log odds of a state against its twin, if that has one input
    from `others`; and last their slope on log CINC. The models are those of the pairs `ccodes`.
    """
    world, (n, width) = scorer.world, own.shape
    cinc = world.scales.names.index(CINC.name)
    twins = Cases.of_states(world, world.year[rows], world.ccode[np.c_[rows, rows]])
    cases = replace(twins, ccodes=ccodes)[np.tile(np.arange(n), width)]
    cases.dyads[:] = [usual_value(column) for column in world.dyad_columns]
    cases.states[:, 1, cinc] = np.tile(own[:, cinc], width)  # or it would follow its components
    for j in range(width):
        cases.states[j * n : (j + 1) * n, 1, j] = own[:, j] / math.e if j == cinc else others[:, j]
    # Whether a dispute is decided has little bearing on who wins it, so those fits are not read.
    members = tuple(member for member in scorer.model.members if member.stage != DECIDED)
    fits = Ensembles(model := replace(scorer.model, members=members), scorer.load)
    pairs, dyads = cases.pairs(world), dyad_ids(*cases.ccodes.T)

    def initiator_and_target(pairs: Pairs) -> Any:
        [answers] = fits.hold_out(pairs, dyads, fits.answers(len(pairs), by_row(pairs)))
        mean = off_the_bounds(answers.mean(axis=0))
        return mean.T[::-1] if model.questions[0].stage else chances(mean, model.outcomes)

    turned = replace(pairs, a=pairs.b, b=pairs.a)
    wins, losses = np.add(initiator_and_target(pairs), initiator_and_target(turned)[::-1])
    return np.asarray(np.log(wins / losses).reshape(width, n).T[:, [*_inputs(world), cinc]])


def _parts(scorer: CaseScorer, rows: Ints) -> tuple[Floats, dict[int, Floats]]:
    """
    Each row's parts, against the year's upper quartile. A held-out pair has other models, and so
    other weights: by `dyad_ids`, the factors that bring its parts nearest to what those give.
    """
    one = _typical(scorer.world, scorer.world.draws)[None]
    world = replace(scorer.world.only(0), draws=one)
    scorer, raw = replace(scorer, world=world), world.scales.invert(one[0])
    usual = pd.DataFrame(raw[rows]).groupby(world.year[rows]).transform("quantile", 0.75, "lower")
    parts = np.zeros_like(raw)
    parts[rows] = _gains(scorer, rows, raw[rows], usual.to_numpy(), np.zeros((len(rows), 2), int))

    dyads, years = scorer.model.dyads, np.unique(world.year[rows])
    pairs = np.c_[np.divmod(dyads, CODE_LIMIT)]
    found = world.find(pairs[:, None], years[:, None])  # by pair, year and side
    shared = (found >= 0).all(axis=2)
    step = np.ceil(shared.sum(axis=1, keepdims=True) / _YEARS_A_PAIR).clip(min=1)
    pair, year = np.nonzero(shared & (shared.cumsum(axis=1) % step == 0))
    if not len(pair):
        return parts[rows], {}
    a, b = found[pair, year].T
    plain, held_out = _between(parts[a], parts[b]), _gains(scorer, a, raw[a], raw[b], pairs[pair])
    # Least squares, drawn towards 1 where the two states hardly differ.
    top, bottom = (pd.DataFrame(plain * v).groupby(dyads[pair]).sum() for v in (held_out, plain))
    factors = ((top + 1e-5) / (bottom + 1e-5)).round(3)
    return parts[rows], dict(zip(factors.index.tolist(), factors.to_numpy(), strict=True))


def _with_parts(run: Run, table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any] | None]:
    """Only if, in some random pairs of large states, they are near to the exact ones."""
    year, rng = table.index.get_level_values("year").to_numpy(), np.random.default_rng(0)
    checked = rng.choice(year, CHECKED_PAIRS)
    found, factors, exact, errors, totals = [], [], [], [], dict[int, Floats]()
    for at, scorer in StoredModels(run).by_era(year):
        world, (first, last) = scorer.world, year[at[[0, -1]]].tolist()
        rows = world.find(table.index.get_level_values("ccode").to_numpy()[at], year[at])
        parts, by_pair = _parts(scorer, rows)
        found.append(parts)
        factors.append({"last": last, "byPair": by_pair})
        totals |= {y: world.totals[0, y - world.first_year, :_N] for y in set(year[at].tolist())}
        values, size = (table.filter(like=k).to_numpy(float)[at] for k in ("value_", "log_cinc"))
        for y in checked[(first <= checked) & (checked <= last)]:
            if len(of_year := np.flatnonzero(year[at] == y)) > 1:
                a, b = rng.choice(of_year[size[of_year, 0].argsort()[-AMONG:]], 2, replace=False)
                case = Cases.of_states(world, np.array([y]), world.ccode[rows[[[a, b]]]])
                factor = by_pair.get(dyad_ids(*case.ccodes.T)[0], 1)
                near, [slope] = np.split(factor * _between(parts[[a]], parts[[b]])[0], [-1])
                near[:_N] += slope * _through_cinc(values[a], values[b], totals[y])
                exact.append(split_log_odds(scorer, case, directed=False)[0][: len(near)])
                errors.append(near - exact[-1])
    if not (error := np.abs(errors).sum() / (np.abs(exact).sum() or np.nan)) <= MOST_ERROR:
        return table, None
    rounded = np.round(np.vstack(found) * 4096) / 4096  # which leaves low bytes that compress
    table = table.join(pd.DataFrame(rounded, table.index).add_prefix("part_"))
    about = {"factors": factors, "codeLimit": CODE_LIMIT, "pairs": len(exact), "error": error}
    return table, about | {"totals": totals, "kept": _KEPT.tolist(), "shapley": _SHAPLEY.tolist()}


def _described(run: Run, variable: Variable) -> dict[str, Any]:
    name, scale = variable.name, COW_MULTIPLE if variable.name in UNITS else 1
    label, unit = variable_name(name, run.job), variable_unit(name, run.job)
    return vars(variable) | {"label": label, "unit": unit, "scale": scale}


def state_years(run: Run) -> tuple[pd.DataFrame, dict[str, Any]]:
    """
    By year and state: `projected` and `log_cinc`; for input number k, `value_k`, `gap_k` and
    perhaps `part_k`, and after those CINC's slope; and any strengths. With it comes what the page
    needs to read them.
    """
    frames = []
    for era in json.loads(run.read(layout.MODEL_INDEX)):
        model = unpack(run.read(layout.model_path(era["model"])))
        world = unpack(run.read(layout.model_path(model.world)))
        rows = np.flatnonzero((world.year >= era["first_year"]) & (world.year <= era["last_year"]))
        draws, inputs = world.draws[:, rows], _inputs(world)
        values = _typical(world, world.scales.invert(draws), np.median)
        columns = {"year": world.year[rows], "ccode": world.ccode[rows]}
        columns["projected"] = np.full(len(rows), world.projected)
        columns["log_cinc"] = draws[..., world.scales.names.index(CINC.name)].mean(axis=0)
        for k, j in enumerate(inputs):
            columns |= {f"value_{k}": values[:, j], f"gap_{k}": world.gaps[rows, j]}
        frames.append(pd.DataFrame(columns))
    table = pd.concat(frames).set_index(["year", "ccode"])
    for k, name in enumerate(COMPONENTS):
        if run.has_table(layout.TableName.PROJECTION):  # as the section on forecasts has them
            ahead = run.table(layout.TableName.PROJECTION).set_index(["year", "ccode"])
            table.update(ahead["median"][ahead["component"] == name].rename(f"value_{k}"))
        table[f"value_{k}"] = three_digits(table[f"value_{k}"].to_numpy())
    about: dict[str, Any] = {
        "terms": data_terms(run),
        "inputs": [_described(run, world.scales.states[j].variable) for j in inputs],
        "pairInputs": [variable_name(s.variable.name, run.job) for s in world.scales.dyads],
        "parts": None,
    }
    if run.manifest.outcomes.has_winner:
        table = table.join(run.strengths().set_index(["year", "ccode"]))
        if set(run.table(layout.TableName.WEIGHTS).query("weight > 0")["algorithm"]) <= LOGITS:
            with suppress(InputError):  # if the code has changed since they were fitted
                table, about["parts"] = _with_parts(run, table)
    return table, about
