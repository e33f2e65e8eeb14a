"""A job, and the keys of its file that say what to fit and score."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from doe_dask.job.input_schema import (
    Covariates,
    Data,
    Events,
    JobSection,
    Name,
    Simulation,
    Years,
)

Scheme = Literal["random", "dyad", "forward"]
Seen = Literal["other_pairs", "past", "all"]


class FeatureSet(JobSection):
    """In each list, "capabilities" stands for the six components."""

    columns: list[str] = []
    shares: list[str] = []
    log_shares: list[str] = []
    differences: list[str] = []
    ratios: list[str] = []
    sides: list[Literal["a", "b"]] = Field(default=["a", "b"], min_length=1)
    capability_ratio: bool = False
    year: bool = False
    year_interactions: bool = False
    trend: bool = False


class Candidates(JobSection):
    """One algorithm and its grid, fitted once on each of the named feature sets."""

    algorithm: str
    features: list[str] = Field(min_length=1)
    # "decided" and "winner" are the two questions of a dispute, and "other" stands for any
    # outcomes but a dispute's three.
    stage: Literal["all", "decided", "winner", "other"] = "all"
    params: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    standardise: bool = False  # for an imported classifier; the built-in ones see to it themselves

    def expanded(self, group: str) -> dict[str, str]:
        """The feature set of each candidate that the table `group` declares, by its name."""
        several = len(self.features) > 1
        return {f"{group}_{name}" if several else group: name for name in self.features}

    def takes_part(self, *, disputes: bool) -> bool:
        """Whether it is fitted, when the outcomes are a dispute's three or when they are not."""
        return self.stage == "all" or (self.stage != "other") == disputes


class Scoring(JobSection):
    years: Years | None = None
    imputations: int | None = Field(default=None, ge=1, le=100)
    hold_out: Literal["dyad", "none"] = "dyad"  # "dyad": a pair is scored by the fits without it
    draws: int = Field(default=0, ge=0, le=5000)  # resampled sets of scores
    universe: bool = True  # false: fit only, and score one's own rows with `doe score`
    project: bool = False  # let `years` run past the data, on forecast capabilities
    paths: int = Field(default=10, ge=2, le=100)  # forecast paths behind each projected score


class PastOnly(JobSection):
    """Score each year from the events that had ended before it."""

    refit: int = Field(default=5, ge=1)
    min_events: int = Field(default=100, ge=20)


class Evaluation(JobSection):
    schemes: list[Scheme] = Field(default=["random", "dyad", "forward"], min_length=1)
    folds: int = Field(default=5, ge=2, le=100)
    repeats: int = Field(default=3, ge=1, le=100)
    imputations: int = Field(default=1, ge=1, le=100)
    first_year: int = 1900  # of the forward scheme's blocks
    block: int = Field(default=5, ge=1)
    min_events: int = Field(default=100, ge=20)


class Importance(JobSection):
    scheme: Scheme = "dyad"
    folds: int = Field(default=5, ge=2, le=100)
    repeats: int = Field(default=1, ge=1, le=100)
    sides: list[Literal["a", "b", "both"]] = Field(default=["a", "b", "both"], min_length=1)
    groups: dict[Name, Annotated[list[str], Field(min_length=1)]] = {}  # none: each variable alone


class Screen(JobSection):
    schemes: list[Scheme] = Field(default=["dyad"], min_length=1)
    folds: int = Field(default=5, ge=2, le=100)
    repeats: int = Field(default=2, ge=1, le=100)


class Williamson(JobSection):
    seeds: int = Field(default=20, ge=1, le=1000)


class Job(JobSection):
    seed: int = Field(default=2016, ge=0)
    imputations: int = Field(default=5, ge=1, le=100)
    imputer: Literal["state-space", "bootstrap-em"] = "state-space"
    folds: int = Field(default=10, ge=2, le=100)
    inner_folds: int = Field(default=5, ge=2, le=100)
    data: Data = Data()
    simulation: Simulation | None = None
    events: Events | None = None
    covariates: dict[Name, Covariates] = {}
    features: dict[Name, FeatureSet] = {}
    candidates: dict[Name, Candidates] = {}
    scoring: Scoring = Scoring()
    past_only: PastOnly | None = None
    evaluation: Evaluation = Evaluation()
    importance: Importance = Importance()
    screen: Screen = Screen()
    williamson: Williamson = Williamson()

    @property
    def seen(self) -> Seen:
        """Whose outcomes are behind a pair's scores. All that says or needs this asks here."""
        if self.past_only:
            return "past"
        return "other_pairs" if self.scoring.hold_out == "dyad" else "all"

    def without(self, candidates: Collection[str]) -> Self:
        """Less these candidates, and the feature sets that only they use."""
        kept = {name: c for name, c in self.candidates.items() if name not in candidates}
        gone = {name for c in self.candidates.values() for name in c.features}
        gone -= {name for c in kept.values() for name in c.features}
        features = {name: f for name, f in self.features.items() if name not in gone}
        return self.model_copy(update={"candidates": kept, "features": features})

    def idle(self, *, disputes: bool) -> list[str]:
        """The candidates whose stage is for the other kind of outcomes."""
        return [name for name, c in self.candidates.items() if not c.takes_part(disputes=disputes)]

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        named = any(
            getattr(self.data, key) != getattr(Data(), key)
            for key in ("capabilities", "disputes", "participants")
        )
        if self.simulation and named:
            raise ValueError(
                "the job has a [simulation] and also names files under [data]; "
                "start from the job 'quick' or 'latest' to use real data"
            )
        if self.scoring.project and self.scoring.years is None:
            raise ValueError("scoring.project needs scoring.years, such as [1816, 2030]")
        if self.scoring.draws == 1:
            raise ValueError("one draw has no spread; set scoring.draws to 0, or to 20 or more")
        return self
