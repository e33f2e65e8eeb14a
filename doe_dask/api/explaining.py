"""The reasons behind one score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError, RunError
from doe_dask.data.study import Variable
from doe_dask.ensemble.cases import Cases
from doe_dask.ensemble.effects import split_log_odds
from doe_dask.features.world import CINC, World
from doe_dask.scores.lookup import show_dyad
from doe_dask.scores.what_if import StoredModels
from doe_dask.store.run import Run, open_run

INITIATOR = "initiator"
_ROUNDING = 0.01  # in log odds; some learners score a year's grid in single precision


@dataclass(frozen=True)
class Explanation:
    a: str
    b: str
    year: int
    directed: bool
    pr_win_a_if_decided: float
    se: float | None  # of that probability
    log_odds: float
    parts: dict[str, float]  # by input, and then the initiator's
    values: dict[str, dict[str, float | str]]  # by input and by side: "a" and "b", or "pair"
    imputed: dict[str, list[str]]  # by input, the sides whose value was not observed
    simulated: bool


def _typical(variable: Variable, copies: Floats) -> float | str:
    if variable.kind == "categorical":
        return variable.levels[np.bincount(copies.astype(int)).argmax()]
    # One wild copy would carry off a mean. Undoing a transform leaves noise in the last digits.
    return float(f"{np.median(copies):.10g}")


def _inputs(world: World, case: Cases) -> Iterator[tuple[str, str, float | str, bool]]:
    """In the order of the parts: an input, a side, its value, and whether that is imputed."""
    copies = case.pairs(world, len(world.draws))
    states = world.scales.invert(copies.world.draws)
    gaps = case.gaps(world)[0] | world.projected
    for j, variable in enumerate(scale.variable for scale in world.scales.states):
        for s, side in enumerate("" if variable == CINC else "ab"):
            yield variable.name, side, _typical(variable, states[:, s, j]), gaps[s, j]
    dyads, stored = copies.dyads, case.stored_dyads(world)[0]
    for j, variable in enumerate(scale.variable for scale in world.scales.dyads):
        yield variable.name, "pair", _typical(variable, dyads[:, j]), np.isnan(stored[j])


def explain_dyad(
    run: str | Path | Run,
    a: str | int,
    b: str | int,
    year: int,
    *,
    directed: bool = True,
    trust: Sequence[str] = (),
) -> Explanation:
    """
    Split the log odds that A wins a decided dispute into each input's part and the initiator's.

    An input's part is what the two sides' difference in it adds. The initiator's is what a state
    would get against its own twin. The models are those that made the score, held out or not.

    Parameters
    ----------
    run : str, Path or Run
        A run folder.
    a, b : str or int
        States or coalitions, as in `show_dyad`.
    year : int
        A scored year.
    directed : bool
        Whether `a` is the initiator.
    trust : sequence of str
        As in `score_table`.

    Returns
    -------
    Explanation
        Its `parts` add up to its `log_odds`, which are those of the stored score. `values` has
        each input by side, and `imputed` the sides on which an input was not observed.

    Examples
    --------
    >>> found = doe_dask.explain_dyad(run, 1, 2, 1990)
    >>> abs(sum(found.parts.values()) - found.log_odds) < 1e-12
    True
    """
    run = open_run(run)
    if not (outcomes := run.manifest.outcomes).has_winner:
        raise InputError(
            f"there are no odds of winning to explain, since the outcomes of {run.store} "
            f"({', '.join(outcomes.classes)}) name no winner."
        )
    models = StoredModels(run, trust)
    scores = show_dyad(run, a, b, directed=directed, years=[year], trust=trust)
    [score], [(_, scorer)] = scores.to_dict("records"), models.by_era(np.array([year]))
    case = Cases.of_sides(scorer.world, np.array([year]), *scores.attrs["members"])
    parts, of_initiator = split_log_odds(scorer, case, directed=directed)
    log_odds = float(np.log(score["pr_win_a"] / score["pr_win_b"]))
    if abs(rounding := log_odds - of_initiator - parts.sum()) > _ROUNDING:
        raise RunError(
            f"the models of {run.store} do not give its stored score. Run its job again."
        )
    parts[np.abs(parts).argmax()] += rounding

    values: dict[str, dict[str, float | str]] = {}
    imputed: dict[str, list[str]] = {}
    for name, side, value, is_imputed in _inputs(scorer.world, case):
        name += " (covariate)" * (name == INITIATOR)
        values.setdefault(name, {})[side] = value
        if is_imputed:
            imputed.setdefault(name, []).append(side)
    side_a, side_b = scores.attrs["sides"]
    return Explanation(
        side_a,
        side_b,
        int(year),
        directed,
        score["pr_win_a_if_decided"],
        score.get("se_win_a_if_decided"),
        log_odds,
        dict(zip(values, parts.tolist(), strict=True)) | {INITIATOR: of_initiator},
        values,
        imputed,
        run.manifest.simulated,
    )
