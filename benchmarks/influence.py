"""
How far do changed outcomes move the scores of `latest`?

    python -m benchmarks.influence own|later [--doe PROGRAM] [--set KEY=VALUE ...]

own     Reverse one dispute's winner, or make a stalemate a victory, and watch that pair's scores:
        the most that they move in any year, and by how much more than its year's median pair.
later   Make a state the winner of all its stalemates from some year on, and watch the ten years
        before: its own scores, those of the three states nearest in CINC, and all others'.

It uses the command line alone, so --doe may name another version. The data are in DOE_DATA.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import DOE

KEYS = ["ccode_a", "ccode_b", "year"]
SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]
DISPUTES, PARTICIPANTS, CAPABILITIES = "MIDA 5.0.csv", "MIDB 5.0.csv", "NMC-70-abridged.csv"
REVERSED = {1: 2, 2: 1, 3: 4, 4: 3, 5: 1}
STATES = {"USA": 2, "Russia": 365, "India": 750, "Iran": 630, "Israel": 666, "Ecuador": 130}
CHANGED_FROM = 1970


class Refits:
    def __init__(self, doe, settings):
        self.doe, self.data = doe, Path(os.environ["DOE_DATA"])
        self.settings = [p for s in ("scoring.universe=false", *settings) for p in ("--set", s)]
        self.disputes = pd.read_csv(self.data / DISPUTES)
        states = pd.read_csv(self.data / CAPABILITIES)[["ccode", "year"]]
        pairs = states.merge(states, on="year", suffixes=("_a", "_b"))
        self.universe = pairs.query("ccode_a != ccode_b")[KEYS]
        sides = pd.read_csv(self.data / PARTICIPANTS).groupby(["dispnum", "sidea"])["ccode"]
        alone = sides.first().where(sides.nunique() == 1).unstack().dropna().astype(int)
        self.bilateral = self.disputes.join(alone.set_axis(KEYS[1::-1], axis=1), "dispnum", "inner")

    def scores(self, rows, outcomes=()):
        """Of these rows, when the disputes at the index of `outcomes` have those."""
        disputes = self.disputes.copy()
        disputes.update(pd.Series(outcomes, name="outcome", dtype=int))
        with tempfile.TemporaryDirectory() as folder:
            disputes.to_csv(Path(folder, DISPUTES), index=False)
            for name in (PARTICIPANTS, CAPABILITIES):
                shutil.copy(self.data / name, folder)
            rows.to_csv(Path(folder, "rows.csv"), index=False)
            for words in (
                ["run", "latest", "--data", ".", "--out", "run", "--workers", "1", *self.settings],
                ["score", "run", "rows.csv", "--out", "scored.csv"],
            ):
                subprocess.run([*self.doe, *words], cwd=folder, check=True, capture_output=True)
            scores = pd.read_csv(Path(folder, "scored.csv"))[SCORES].set_axis(rows.index)
        return scores.assign(pr_win_a_if_decided=scores["pr_win_a"] / (1 - scores["pr_stalemate"]))


def _involves(rows, ccode):
    return (rows["ccode_a"] == ccode) | (rows["ccode_b"] == ccode)


def own(refits, count=3):
    kinds = (refits.bilateral.query(kind) for kind in ("1 <= outcome <= 4", "outcome == 5"))
    chosen = pd.concat([kind.sample(count, random_state=0) for kind in kinds])
    universe = refits.universe
    of_pair = [_involves(universe, a) & _involves(universe, b) for a, b in chosen[KEYS[:2]].values]
    of_year = [universe["year"] == year for year in chosen["styear"]]
    before = refits.scores(universe[pd.concat([*of_pair, *of_year], axis=1).any(axis=1)])
    for (at, dispute), pair, year in zip(chosen.iterrows(), of_pair, of_year, strict=True):
        after = refits.scores(universe[pair | year], {at: REVERSED[dispute["outcome"]]})
        moved = (after - before.loc[after.index]).abs()
        excess = (moved.loc[year & pair].max() - moved.loc[year].median()).add_prefix("excess_")
        most = moved.loc[pair].max(axis=None)
        yield {**dispute[["dispnum", "styear", "outcome", *KEYS[:2]]], "most": most, **excess}


def later(refits):
    earlier = refits.universe.query(f"{CHANGED_FROM - 10} <= year < {CHANGED_FROM}")
    rows = earlier.sample(40_000, random_state=0)
    before, stalled = refits.scores(rows), refits.bilateral.query("outcome == 5")
    states = pd.read_csv(refits.data / CAPABILITIES).query(f"year == {CHANGED_FROM - 5}")
    cinc = np.log(states.set_index("ccode")["cinc"])
    for name, ccode in STATES.items():
        changed = stalled[_involves(stalled, ccode) & (stalled["styear"] >= CHANGED_FROM)]
        after = refits.scores(rows, 2 - (changed["ccode_a"] == ccode))
        moved, its = (after - before).abs(), _involves(rows, ccode)
        peers = (cinc - cinc[ccode]).abs().nsmallest(4).index[1:]
        of_peers = rows[KEYS[:2]].isin(peers).any(axis=1) & ~its
        for whose, chosen in {"its own": its, "peers'": of_peers, "all others'": ~its}.items():
            yield {"state": name, "changed": len(changed), "pairs": whose, **moved[chosen].mean()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["own", "later"])
    parser.add_argument("--doe", nargs=1, default=DOE)
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    table = pd.DataFrame({"own": own, "later": later}[given.what](Refits(given.doe, given.set)))
    print(table.round(4).to_string(index=False))
