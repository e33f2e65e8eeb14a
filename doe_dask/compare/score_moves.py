"""What it means to change one score, when the scores sum to one and are made of one another."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from doe_dask.arrays import Floats
from doe_dask.compare.names import ColumnValues
from doe_dask.data.study import Outcomes
from doe_dask.scores.derived import derived_terms
from doe_dask.scores.sides import probability_names

_PROBES = 50  # enough to meet every order of the probabilities that matters
_STEP = 1e-7


@dataclass(frozen=True)
class ScoreMoves:
    """
    If a formula's scores can vary apart, each moves alone, with its logarithm. If not, as with
    pr_win_a and pr_win_min, a probability moves and the others are computed again.
    """

    outcomes: Outcomes
    suffix: str  # of a lag
    columns: list[str]  # that a formula names, scores or not

    @cached_property
    def probabilities(self) -> list[str]:
        return [name + self.suffix for name in probability_names(self.outcomes)]

    def is_score(self, name: str) -> bool:
        return name in self._offered

    def plain_name(self, score: str) -> str:
        """log_pr_win_a counts as pr_win_a."""
        plain = score.removeprefix("log_")
        return plain if self.is_score(plain) else score

    @cached_property
    def named(self) -> list[str]:
        """The formula's scores."""
        return list(dict.fromkeys(map(self.plain_name, filter(self.is_score, self.columns))))

    @cached_property
    def vary_apart(self) -> bool:
        total = np.ones((_PROBES, 1, len(self.probabilities)))
        ranks = np.linalg.matrix_rank(np.hstack([self._jacobians, total]), tol=1e-5)
        return bool((ranks > len(self.named)).all())

    @property
    def variables(self) -> list[str]:
        """The scores that have a marginal effect."""
        return self.named if self.vary_apart else self._involved

    @property
    def movable(self) -> list[str]:
        return list(dict.fromkeys(self.variables + self.probabilities))

    def moves_alone(self, score: str) -> bool:
        return self.vary_apart and score in self.named

    def shrinks_the_others(self, score: str) -> bool:
        """Whether no probability outside the model is left to give way."""
        taken = {score, *self._involved}
        return not self.moves_alone(score) and taken == set(self.probabilities)

    def moved(self, values: ColumnValues, score: str, to: Floats) -> ColumnValues:
        if self.moves_alone(score):
            logged = {f"log_{score}": np.log(to)} if self.is_score(f"log_{score}") else {}
            return values.with_numbers({score: to} | logged)
        share = (1 - to) / (1 - values.numbers[score]) if self.shrinks_the_others(score) else 1
        chances = [to if p == score else values.numbers[p] * share for p in self.probabilities]
        return values.with_numbers(self._all_scores(chances))

    def _all_scores(self, probabilities: Iterable[Floats]) -> dict[str, Floats]:
        names = probability_names(self.outcomes)
        frame = pd.DataFrame(dict(zip(names, probabilities, strict=True)))
        derived = {name: values for name, _, values in derived_terms(frame, self.outcomes)}
        return {f"{k}{self.suffix}": v.to_numpy() for k, v in frame.assign(**derived).items()}

    @cached_property
    def _offered(self) -> set[str]:
        return set(self._all_scores(self._probes.T))

    @cached_property
    def _probes(self) -> Floats:
        return np.random.default_rng(0).dirichlet(np.full(len(self.probabilities), 5), _PROBES)

    @cached_property
    def _jacobians(self) -> Floats:
        """Of the named scores in the probabilities: shape (probes, scores, probabilities)."""

        def named_at(points: Floats) -> Floats:
            scores = self._all_scores(points.T)
            return np.reshape([scores[name] for name in self.named], (-1, _PROBES)).T

        steps = _STEP * np.eye(len(self.probabilities))
        rises = [named_at(self._probes + step) - named_at(self._probes - step) for step in steps]
        return np.stack(rises, axis=-1) / (2 * _STEP)

    @cached_property
    def _involved(self) -> list[str]:
        matters = np.asarray(self._jacobians.any(axis=(0, 1)))
        return [name for name, does in zip(self.probabilities, matters, strict=True) if does]
