"""What a super learner is asked: the outcome outright, or a dispute's two questions in turn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from doe_dask.common.arrays import Floats, Ints, by_class
from doe_dask.data.study import Outcomes
from doe_dask.ensemble.losses import FLOOR, off_the_bounds

DECIDED, WINNER = "decided", "winner"
_ANSWERS = {
    DECIDED: {"stalemate": 0, "win_a": 1, "win_b": 1},
    WINNER: {"stalemate": -1, "win_a": 1, "win_b": 0},
}


@dataclass(frozen=True)
class Question:
    """`stage` is empty for the outcome itself. A class's answer is -1 if it is not asked."""

    stage: str
    answers: tuple[int, ...]

    @property
    def n_answers(self) -> int:
        return max(self.answers) + 1

    def answered(self, y: Ints) -> Ints:
        return np.array(self.answers)[y]

    def implied(self, probabilities: Floats) -> Floats:
        """The answers' probabilities, from those of the classes."""
        if not self.stage:
            return probabilities
        sums = probabilities @ np.equal.outer(self.answers, range(self.n_answers)).astype(float)
        total = sums[..., :1] + sums[..., 1:]
        return np.divide(sums, total, out=np.full_like(sums, 0.5), where=total > 0)


def is_dispute(outcomes: Outcomes) -> bool:
    return set(outcomes.classes) == set(_ANSWERS[DECIDED])


def chances(probabilities: Floats, outcomes: Outcomes) -> tuple[Floats, Floats]:
    """A's chance of winning and B's, from the classes on the last axis."""
    win_a, win_b = (probabilities[..., outcomes.classes.index(name)] for name in ("win_a", "win_b"))
    return win_a, win_b


def question(stage: str, outcomes: Outcomes) -> Question:
    if not stage:
        return Question("", tuple(range(len(outcomes.classes))))
    return Question(stage, tuple(_ANSWERS[stage][name] for name in outcomes.classes))


def questions_for(stages: set[str], outcomes: Outcomes) -> tuple[Question, ...]:
    """Two questions if anything is fitted to one of them, and otherwise one."""
    return tuple(
        question(stage, outcomes) for stage in ((DECIDED, WINNER) if any(stages) else [""])
    )


def joint(questions: Sequence[Question], answers: Sequence[Floats]) -> Floats:
    """The classes' probabilities, from those of each question's answers."""
    if len(answers) == 1:
        return answers[0]
    decided, winner = answers
    probabilities = by_class(*decided.shape[:-1], 3, dtype=decided.dtype, make=np.empty)
    for k, who in enumerate(questions[1].answers):
        given = 1 if who < 0 else winner[..., who]
        np.multiply(decided[..., int(who >= 0)], given, out=probabilities[..., k])
    return probabilities


def as_scores(questions: Sequence[Question], answers: Sequence[Floats]) -> Floats:
    """`joint`, with no probability below the floor."""
    probabilities = joint(questions, answers)
    if len(questions) == 1:
        return off_the_bounds(probabilities)
    # Lifting every row would let the first answer move the ratio of the two chances of winning.
    if probabilities.size and probabilities.min() < FLOOR:
        low = probabilities.min(axis=-1) < FLOOR
        probabilities[low] = off_the_bounds(probabilities[low])
    return probabilities
