"""A made-up world, written in COW's file formats, whose true probabilities are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.study import COMPONENTS
from doe_dask.job.input_schema import Data, Simulation

CAPABILITIES, DISPUTES, PARTICIPANTS = (f"simulated-{n}.csv" for n in ("NMC", "MIDA", "MIDB"))
_SHARE_MULTILATERAL = 0.05
_SHARE_OTHER_OUTCOME = 0.07


@dataclass(frozen=True)
class _World:
    years: Ints
    present: np.ndarray  # (years, states); a state's code is its position plus one
    values: dict[str, Floats]  # (years, states) for each component, without gaps


def true_probabilities(simulation: Simulation, ccode_a: Ints, ccode_b: Ints, year: Ints) -> Floats:
    """
    Shape (n, 3): the probabilities of win_b, stalemate and win_a, the order of DISPUTE_OUTCOMES.

    The edge goes to the side that spends more a soldier and, increasingly with time, to the more
    urban one. Both are ratios, which a sum of shares such as CINC misses. A small edge ends in
    stalemate, as do most disputes in the middle of the period.
    """
    world = _world(simulation)
    a, b, t = np.broadcast_arrays(
        np.asarray(ccode_a) - 1, np.asarray(ccode_b) - 1, np.asarray(year) - world.years[0]
    )
    for index, size in ((a, simulation.states), (b, simulation.states), (t, len(world.years))):
        if ((index < 0) | (index >= size)).any():
            raise InputError("A country code or year lies outside the simulated world.")
    return _probabilities(world, a, b, t)


def simulated_files(simulation: Simulation, data: Data | None = None) -> dict[str, bytes]:
    """The NMC, MIDA and MIDB files, by name, with the columns that the sample in `data` needs."""
    world, data = _world(simulation), data or Data()
    disputes, participants = _disputes(world, simulation)
    # A run folder knows its inputs by their hashes, so a column that is not read stays out.
    if data.min_hostility == 1:
        del disputes["hostlev"]
    if data.sample == "bilateral":
        del participants["orig"]
    frames = {
        CAPABILITIES: _capabilities(world, np.random.default_rng([simulation.seed, 1])),
        DISPUTES: disputes,
        PARTICIPANTS: participants,
    }
    return {
        name: frame.assign(version="simulated").to_csv(index=False, lineterminator="\n").encode()
        for name, frame in frames.items()
    }


def _world(simulation: Simulation) -> _World:
    first, last = simulation.years
    if first < 1000 or last > 9000 or last - first >= 1000:
        raise InputError("simulation.years must be years of four digits, under 1,000 years apart.")
    rng = np.random.default_rng([simulation.seed, 0])
    years, states = np.arange(first, last + 1), simulation.states
    time = np.linspace(0, 1, len(years))[:, None]

    def trait(mean: float, spread: float, growth: float) -> Floats:
        steps = rng.normal(0, 0.3 * spread / np.sqrt(len(years)), (len(years), states))
        return rng.normal(mean, spread, states) + growth * time + steps.cumsum(axis=0)

    people, wealth = trait(9.3, 1.0, 0.6), trait(0, 0.7, 0.5)
    soldiers = people + trait(-4.8, 0.4, 0)
    steel = np.exp(people + wealth + trait(-3, 0.6, 0.3))
    urban = np.exp(people) / (1 + np.exp(-trait(-1.3, 0.9, 0.5)))
    values = {
        "irst": np.where(steel < 350, 0, steel),
        "milex": np.exp(soldiers + trait(7, 1.1, 1)) + 1,
        "milper": np.exp(soldiers) + 1,
        "pec": np.exp(people + wealth + trait(0, 0.4, 0.4)),
        "tpop": np.exp(people) + 1,
        "upop": np.where(urban < 300, 0, urban),
    }
    # A fifth of the states enter late and a tenth leave early, but three are always there.
    position = np.arange(states)
    enters = np.where(position % 5 == 3, rng.uniform(0.1, 0.5, states), 0)
    leaves = np.where(position % 10 == 6, rng.uniform(0.6, 0.9, states), 1)
    present = (time >= enters) & (time <= leaves)
    return _World(years, present, {name: values[name].round() for name in COMPONENTS})


def _probabilities(world: _World, a: Ints, b: Ints, t: Ints) -> Floats:
    quality = np.log(world.values["milex"] / world.values["milper"])
    urban = world.values["upop"] / world.values["tpop"]
    time = t / max(len(world.years) - 1, 1)
    edge = np.tanh(0.7 * (quality[t, a] - quality[t, b]) + 3 * time * (urban[t, a] - urban[t, b]))
    stalemate = 0.3 + 2.2 * np.sin(np.pi * time) ** 2
    return softmax(np.stack([-3 * edge - 0.4, stalemate, 3 * edge], axis=-1), axis=-1)


def _abbreviations(world: _World, state: Ints) -> list[str]:
    digits = max(2, len(str(world.present.shape[1])))
    return [f"S{position + 1:0{digits}}" for position in state]


def _capabilities(world: _World, rng: np.random.Generator) -> pd.DataFrame:
    state, t = np.nonzero(world.present.T)
    frame = pd.DataFrame(
        {"stateabb": _abbreviations(world, state), "ccode": state + 1, "year": world.years[t]}
    )
    for name in COMPONENTS:
        # Gaps come in runs of up to three years, and most often in spending, as in the real data.
        starts = rng.random(len(frame)) < (0.015 if name == "milex" else 0.003)
        gap = np.convolve(starts, np.ones(3))[: len(frame)] > 0
        frame[name] = np.where(gap, np.nan, world.values[name][t, state])
    components = frame[list(COMPONENTS)]
    shares = components / components.groupby(frame["year"]).transform("sum")
    frame["cinc"] = shares.mean(axis=1).round(9)
    return frame.fillna(-9).astype(dict.fromkeys(COMPONENTS, np.int64))


def _disputes(world: _World, simulation: Simulation) -> tuple[pd.DataFrame, pd.DataFrame]:
    rng = np.random.default_rng([simulation.seed, 2])
    count = simulation.disputes
    t = np.sort(rng.integers(len(world.years), size=count))
    a, b, ally = np.array(
        [rng.choice(np.flatnonzero(world.present[year]), 3, replace=False) for year in t]
    ).T
    drawn = (rng.random((count, 1)) > _probabilities(world, a, b, t).cumsum(axis=1)[:, :2]).sum(1)
    victory_or_yield = np.array([[2, 3], [5, 5], [1, 4]])[drawn, rng.integers(2, size=count)]
    other = rng.random(count) < _SHARE_OTHER_OUTCOME
    disputes = pd.DataFrame(
        {
            "dispnum": np.arange(1, count + 1),
            "styear": world.years[t],
            "endyear": np.minimum(world.years[t] + rng.geometric(0.8, count) - 1, world.years[-1]),
            "outcome": np.where(other, rng.choice([6, 7, 8, 9, -9], count), victory_or_yield),
        }
    )
    joined = rng.random(count) < _SHARE_MULTILATERAL
    sides = [
        disputes.drop(columns="outcome").assign(
            stabb=_abbreviations(world, state), ccode=state + 1, sidea=side, orig=original
        )
        for state, side, original in ((a, 1, 1), (b, 0, 1), (ally, rng.integers(2, size=count), 0))
    ]
    disputes["hostlev"] = rng.choice([2, 3, 4, 5], count, p=[0.05, 0.25, 0.65, 0.05])
    participants = pd.concat([sides[0], sides[1], sides[2][joined]])
    return disputes, participants.sort_values("dispnum", kind="stable")
