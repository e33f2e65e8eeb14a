"""
The one way from rows of keys to a run's numbers, for exports, merges, comparisons and one pair.

All the lags and leads of all the rows are looked up together, so each file is read once, and all
the years of a row come from the same draw.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.countries import territory_holders
from doe_dask.data.states import find_state, state_label
from doe_dask.data.study import dyad_keys
from doe_dask.scores import sides as terms
from doe_dask.scores.sides import Sides, Term
from doe_dask.store.columns import ScoreColumn, with_if_decided
from doe_dask.store.draws import draw_grids
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run, open_run


def _positions(ordered: Ints, wanted: Ints) -> Ints:
    """-1 for a key that is not there."""
    at = np.searchsorted(ordered, wanted)
    return np.where(np.append(ordered, -1)[at] == wanted, at, -1)


@dataclass(frozen=True, eq=False)
class Lookup:
    """A cell is one row at one of the `shifts`. For rows of single states, `b` is `a`."""

    run: Run
    a: Ints
    b: Ints
    year: Ints
    sides: Sides
    chances: Floats  # that A initiates
    shifts: Sequence[int] = (0,)  # years back
    at_hand: dict[int, pa.Table] = field(default_factory=dict)  # years that need no reading
    read: dict[Any, Any] | None = None  # where to keep what is read, for other rows

    def values(self, names: Collection[str], draw: int | None = None) -> dict[str, Floats]:
        """Each name at each shift, NaN where there is none. Draws are numbered from 1."""
        outcomes, found = self.run.manifest.outcomes, dict[str, Floats]()
        probabilities = terms.probability_names(outcomes)
        computed = {column.name for column in terms.score_columns(outcomes)}.intersection(names)
        stored = [column.name for column in self.run.columns if column.name in names]
        stored = [name for name in stored if name not in (*probabilities, "projected")]
        if computed and (draw or self.sides.weighted):
            found = self._drawn(draw) if draw else self._weighted()
        elif computed:
            stored += probabilities
        found |= self._stored(stored, directed=self.sides.directed) if stored else {}
        if computed.difference(probabilities):
            found |= {name: values for name, _, values in terms.derived_terms(found, outcomes)}
        for source in {terms.OF_STATES[name].source for name in names if name in terms.OF_STATES}:
            both = self._of_states(source, draw)
            with np.errstate(all="ignore"):  # a CINC may be 0
                for name, (of, _, compute) in terms.OF_STATES.items():
                    if of == source and name in names:
                        found[name] = np.where(np.isinf(made := compute(*both)), np.nan, made)
        year = self._cells[2]
        if "projected" in names:
            known = np.isin(year, self.run.years)
            found["projected"] = np.where(known, np.isin(year, self.run.projected_years), np.nan)
        found["simulated"] = np.broadcast_to(1.0, len(year))
        rows = len(self.year)
        return {
            str(Term(name, shift)): found[name][at * rows : (at + 1) * rows]
            for at, shift in enumerate(self.shifts)
            for name in names
        }

    def frame(self, columns: Sequence[ScoreColumn], draw: int | None = None) -> pd.DataFrame:
        """`values` with their own types. Flags are 0, 1 or missing."""

        def typed(values: Floats, dtype: str) -> Any:
            if dtype == "bool":
                return pd.arrays.IntegerArray((values == 1).astype(np.int8), np.isnan(values))
            return values.astype(dtype, copy=False)

        values = self.values([column.name for column in columns], draw)
        types = [column.dtype for column in columns] * len(self.shifts)
        return pd.DataFrame(
            dict(zip(values, map(typed, values.values(), types), strict=True)), copy=False
        )

    @cached_property
    def _cells(self) -> tuple[Ints, Ints, Ints, Floats]:
        years = np.concatenate([self.year - shift for shift in self.shifts])
        times = len(self.shifts)
        return np.tile(self.a, times), np.tile(self.b, times), years, np.tile(self.chances, times)

    @cached_property
    def _by_year(self) -> dict[int, Ints]:
        """The cells that may have scores."""
        _, _, year, chance = self._cells
        usable = np.flatnonzero(~np.isnan(chance))
        usable = usable[np.argsort(year[usable], kind="stable")]
        starts, ends = np.searchsorted(year[usable], np.add.outer([0, 1], self.run.years))
        spans = zip(self.run.years, starts, ends, strict=True)
        return {scored: usable[start:end] for scored, start, end in spans if end > start}

    def _empty(self, names: Collection[str]) -> dict[str, Floats]:
        return {name: np.full(len(self._cells[0]), np.nan) for name in names}

    def _years(self, names: list[str], directed: bool) -> Iterator[tuple[Ints, Ints, pa.Table]]:
        """For each year: its cells, the keys of its stored rows, and those rows."""
        for year, cells in self._by_year.items():
            read = {} if self.read is None else self.read
            if (what := (year, directed, *names)) not in read:
                table = self.at_hand.get(year) if directed == self.sides.directed else None
                if table is None:
                    columns = ["ccode_a", "ccode_b", *names]
                    table = self.run.year_table(year, columns, directed=directed)
                keys = dyad_keys(table["ccode_a"].to_numpy(), table["ccode_b"].to_numpy(), 0)
                read[what] = keys, table
            keys, table = read[what]
            yield cells, keys, table

    def _stored(self, names: list[str], *, directed: bool) -> dict[str, Floats]:
        (a, b, *_), found = self._cells, self._empty(names)
        for cells, keys, table in self._years(names, directed):
            at = _positions(keys, dyad_keys(a[cells], b[cells], 0))
            cells, at = cells[at >= 0], at[at >= 0]
            for name in names:
                found[name][cells] = table[name].to_numpy()[at]
        return found

    def _weighted(self) -> dict[str, Floats]:
        mirrors = terms.mirrored_names(self.run.manifest.outcomes)
        (a, b, _, chance), found = self._cells, self._empty(mirrors)
        for cells, keys, table in self._years(list(mirrors), True):
            cells = cells[_positions(keys, dyad_keys(a[cells], b[cells], 0)) >= 0]
            forth, back = (
                _positions(keys, dyad_keys(x[cells], y[cells], 0)) for x, y in ((a, b), (b, a))
            )
            for name, mirror in mirrors.items():
                ours, theirs = table[name].to_numpy()[forth], table[mirror].to_numpy()[back]
                found[name][cells] = chance[cells] * ours + (1 - chance[cells]) * theirs
        return found

    def _drawn(self, draw: int) -> dict[str, Floats]:
        outcomes, (a, b, _, chance) = self.run.manifest.outcomes, self._cells
        forth, back = np.zeros((2, len(outcomes.classes), len(a)))
        for year, ccodes, grids in draw_grids(self.run, draw, outcomes.classes, [*self._by_year]):
            cells = self._by_year[year]
            i, j = _positions(ccodes, a[cells]), _positions(ccodes, b[cells])
            known = (i >= 0) & (j >= 0)
            forth[:, cells], back[:, cells] = grids[:, i, j] * known, grids[:, j, i] * known
        back = back[list(outcomes.mirror)]
        with np.errstate(invalid="ignore"):  # where there is no dyad, every step is 0
            if self.sides.weighted:
                shares = chance * forth / forth.sum(0) + (1 - chance) * back / back.sum(0)
            else:
                steps = forth if self.sides.directed else forth + back
                shares = steps / steps.sum(0)
        return {f"pr_{name}": shares[k] for k, name in enumerate(outcomes.classes)}

    def _of_states(self, source: str, draw: int | None) -> list[Floats]:
        """A's and B's values of a column that has one for each state and year."""
        a, b, year, _ = self._cells
        table = self.run.table(TableName.OBSERVED) if source == "cinc" else self.run.strengths(draw)
        known = pd.Index(dyad_keys(table["ccode"].to_numpy(), 0, table["year"].to_numpy()))
        values = np.append(table[source].to_numpy(float), np.nan)
        return [values[known.get_indexer(pd.Index(dyad_keys(side, 0, year)))] for side in (a, b)]


def lifetime(run: Run, ccode: int) -> str:
    """Such as "Germany (255) is a state in 1816-1945 and 1990-2022"."""
    panel, states = (run.table(name) for name in (TableName.OBSERVED, TableName.STATES))
    years = panel.loc[panel["ccode"] == ccode, "year"].sort_values()
    spells = years.groupby((years.diff() != 1).cumsum()).agg(["min", "max"]).to_numpy()
    listed = " and ".join(f"{first}-{last}" for first, last in spells)
    return f"{state_label(states, ccode)} is a state in {listed or 'no year of this run'}"


def _territory(run: Run, ccode: int, year: int) -> str:
    """A sentence on who held the territory of a state that was none in that year, if we know."""
    panel, states = run.table(TableName.OBSERVED), run.table(TableName.STATES)
    present, known = set(panel["ccode"][panel["year"] == year]), territory_holders().get(ccode, ())
    holders = [m.ccode for m in known if m.first <= year <= m.last and m.ccode in present]
    if ccode in present or not holders:
        return ""
    named = " and ".join(state_label(states, holder) for holder in holders)
    return f" In {year}, all or much of its territory was held by {named}."


def _never_together(
    run: Run, sides: Sequence[str], ccodes: Sequence[int], years: Sequence[int] | None
) -> InputError:
    """Of a coalition, it names only the members that are in none of the years, if some are so."""
    when, first, last = " that was asked for" if years else "", run.years[0], run.years[-1]
    if not (wanted := [year for year in years or run.years if year in run.years]):
        asked = ", ".join(map(str, years or ()))
        return InputError(f"{asked} is not a scored year; the run has {first} to {last}.")
    problem = f"{sides[0]} and {sides[1]} are not both states in any scored year{when}"
    if len(ccodes) > 2:
        panel, states = run.table(TableName.OBSERVED), run.table(TableName.STATES)
        # Projected years have the states of the data's last.
        in_years = panel["year"].isin(np.minimum(wanted, panel["year"].max()))
        absent = [ccode for ccode in ccodes if not (in_years & (panel["ccode"] == ccode)).any()]
        named = " or ".join(state_label(states, ccode) for ccode in absent)
        why = f"there is no {named}" if absent else "they are not all states at once"
        problem = f"{sides[0]} cannot face {sides[1]}: {why} in any scored year{when}"
        ccodes = absent or ccodes
    year = wanted[0] if len(wanted) == 1 and not run.manifest.simulated else None
    lives = "".join(
        f" {lifetime(run, ccode)}.{_territory(run, ccode, year) if year else ''}"
        for ccode in (() if run.archived else ccodes)  # an archive does not say when they existed
    )
    return InputError(f"{problem}; the run has {first} to {last}.{lives}")


def _pair_rows(run: Run, a: int, b: int, years: Sequence[int], directed: bool) -> pd.DataFrame:
    rows = []
    for table in (run.year_table(year, None, directed=directed) for year in years):
        is_pair = np.equal(table["ccode_a"], a) & np.equal(table["ccode_b"], b)
        rows.append(table.take(np.flatnonzero(is_pair)))
    return pa.concat_tables(rows).to_pandas()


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
        A row a year. `attrs["sides"]` has the names that `a` and `b` were taken for, and
        `attrs["members"]` their codes.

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
    wanted = scored if years is None else sorted(set(years) & set(scored))
    if len(side_a + side_b) > 2:
        from doe_dask.scores.what_if import coalition_scores  # which imports scikit-learn

        frames = list(coalition_scores(run, side_a, side_b, wanted, directed=directed, trust=trust))
    else:
        frames = [_pair_rows(run, side_a[0], side_b[0], wanted, directed)] if wanted else []
    sides = tuple(" + ".join(state_label(states, c) for c in side) for side in (side_a, side_b))
    if not (frames := [frame for frame in frames if len(frame)]):
        raise _never_together(run, sides, side_a + side_b, years)
    scores = with_if_decided(pd.concat(frames, ignore_index=True), run.manifest.outcomes)
    scores.attrs["sides"], scores.attrs["members"] = sides, (side_a, side_b)
    return scores
