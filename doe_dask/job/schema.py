"""Every key that a job file may hold."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator


def _in_order(years: list[int]) -> list[int]:
    if years[0] > years[1]:
        raise ValueError("write the years as [first, last]")
    return years


Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=60)]
Years = Annotated[list[int], Field(min_length=2, max_length=2), AfterValidator(_in_order)]
Kind = Literal["numeric", "binary", "categorical"]
Transform = Literal["none", "log", "log1p", "asinh"]
Scheme = Literal["random", "dyad", "forward"]
Unit = Literal[
    "country-year",
    "directed-dyad-year",
    "undirected-dyad-year",
    "country",
    "directed-dyad",
    "undirected-dyad",
    "country-spell",
    "directed-dyad-spell",
    "undirected-dyad-spell",
]


class JobSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Data(JobSection):
    """Each file is a path, an fsspec URL, or a name in the data folder."""

    capabilities: str = "NMC-70-abridged.csv"
    disputes: str = "MIDA 5.0.csv"
    participants: str = "MIDB 5.0.csv"
    years: Years | None = None  # train only on events that start in these years


class Simulation(JobSection):
    """A made-up world that takes the place of `data`'s files."""

    seed: int = Field(default=1, ge=0)
    states: int = Field(default=30, ge=4, le=2000)
    years: Years = [1950, 1999]
    disputes: int = Field(default=900, ge=50, le=100_000)


class Keys(JobSection):
    """A table's key columns, where they do not have the usual names."""

    ccode: str | None = None
    ccode_a: str | None = None
    ccode_b: str | None = None
    year: str | None = None
    start: str | None = None
    end: str | None = None


class Events(JobSection):
    """The user's own outcomes, in place of the dispute files."""

    file: str
    keys: Keys = Keys()
    outcome: str = "outcome"
    missing: list[float | str] = []
    classes: list[str | int] | None = None  # lowest first, if they are ordered
    ordered: bool = False
    swaps: list[list[str | int]] | None = None  # classes that trade places when A and B do


class Column(JobSection):
    source: str | None = None  # the file's name for it, if that differs
    type: Kind = "numeric"
    transform: Transform = "none"
    lag: int = Field(default=0, ge=0, le=100)
    missing: list[float | str] = []
    absent: float | str | None = None  # the value of a row that a sparse table leaves out


class Covariates(JobSection):
    file: str
    unit: Unit
    keys: Keys = Keys()
    years: Years | None = None  # what the table covers, if not its first to its last year
    carry_forward: bool = False
    columns: dict[Name, Column] = Field(min_length=1)


class FeatureSet(JobSection):
    """In each list, "capabilities" stands for the six components."""

    columns: list[str] = []
    shares: list[str] = []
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
    params: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    standardise: bool = False  # for an imported classifier; the built-in ones see to it themselves


class Scoring(JobSection):
    years: Years | None = None
    imputations: int | None = Field(default=None, ge=1, le=100)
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
    williamson: Williamson = Williamson()

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        named = self.data.model_copy(update={"years": None}) != Data()
        if self.simulation and named:
            raise ValueError(
                "the job has a [simulation] and also names files under [data]; "
                "start from the job 'quick' or 'latest' to use real data"
            )
        if self.scoring.project and self.scoring.years is None:
            raise ValueError("scoring.project needs scoring.years, such as [1816, 2030]")
        return self
