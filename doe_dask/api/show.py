"""One pair of states, or of coalitions, year by year."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from doe_dask.data.states import find_state, state_label
from doe_dask.errors import InputError
from doe_dask.scores.what_if import coalition_scores, with_if_decided
from doe_dask.store.run import Run, open_run
from doe_dask.store.table_names import TableName


def _lifetimes(run: Run, ccodes: Sequence[int]) -> Iterator[str]:
    if run.has_table(TableName.OBSERVED):  # an archive has none
        panel, states = run.table(TableName.OBSERVED), run.table(TableName.STATES)
        for ccode in ccodes:
            years = panel.loc[panel["ccode"] == ccode, "year"].sort_values()
            spells = years.groupby((years.diff() != 1).cumsum()).agg(["min", "max"]).to_numpy()
            listed = " and ".join(f"{first}-{last}" for first, last in spells)
            yield f" {state_label(states, ccode)} is a state in {listed}."


def show_dyad(
    run: str | Path | Run,
    a: str | int,
    b: str | int,
    *,
    directed: bool = True,
    years: Sequence[int] | None = None,
    trust: Sequence[str] = (),
) -> pd.DataFrame:
    """
    The scores of one state against another.

    Parameters
    ----------
    run : str, Path or Run
        A run folder, or an archive.
    a, b : str or int
        COW codes, abbreviations or names. "USA+UKG" is a coalition, scored by the stored model on
        its members' summed capabilities; its row has the code of its strongest member.
    directed : bool
        Whether `a` is the initiator.
    years : sequence of int, optional
        By default, all in which the states exist.
    trust : sequence of str
        As in `score_table`. Only a coalition needs the model.

    Returns
    -------
    DataFrame
        A row a year. `attrs["sides"]` has the names that `a` and `b` were taken for.

    Examples
    --------
    >>> doe_dask.show_dyad(run, 1, 2, years=[1990])["year"].tolist()
    [1990]
    """
    run = open_run(run)
    scored, states = run.years, run.table(TableName.STATES)
    side_a, side_b = ([find_state(states, part) for part in str(s).split("+")] for s in (a, b))
    for ccode in {code for code in side_a + side_b if (side_a + side_b).count(code) > 1}:
        raise InputError(
            f"'{a}' and '{b}' name the same state twice: {state_label(states, ccode)}."
        )
    if len(side_a + side_b) > 2:
        wanted = scored if years is None else sorted(set(years) & set(scored))
        frames = list(coalition_scores(run, side_a, side_b, wanted, directed=directed, trust=trust))
    else:
        pair = [("ccode_a", "==", side_a[0]), ("ccode_b", "==", side_b[0])]
        frames = list(run.scores_by_year(directed=directed, years=years, filters=pair))
    sides = tuple(" + ".join(state_label(states, c) for c in side) for side in (side_a, side_b))
    if not (frames := [frame for frame in frames if len(frame)]):
        raise InputError(
            f"{sides[0]} and {sides[1]} are not both states in any scored year"
            f"{' that was asked for' if years else ''}; the run has {scored[0]} to {scored[-1]}."
            + "".join(_lifetimes(run, side_a + side_b))
        )
    scores = with_if_decided(pd.concat(frames, ignore_index=True), run.manifest.outcomes)
    scores.attrs["sides"] = sides
    return scores
