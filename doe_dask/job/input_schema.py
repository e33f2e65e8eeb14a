"""The keys of a job file that say what to read."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from doe_dask.job import CodeSystem


def _in_order(years: list[int]) -> list[int]:
    if years[0] > years[1]:
        raise ValueError("write the years as [first, last]")
    return years


Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=60)]
Years = Annotated[list[int], Field(min_length=2, max_length=2), AfterValidator(_in_order)]
Kind = Literal["numeric", "binary", "categorical"]
Transform = Literal["none", "log", "log1p", "asinh"]
ReadyMade = Literal["distance", "contiguity", "major_power", "allies", "gdp", "sdp"]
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
    # "originators" adds the disputes that began one against one and were joined later.
    sample: Literal["bilateral", "originators"] = "bilateral"
    min_hostility: int = Field(default=1, ge=1, le=5)  # COW's scale: 4 is use of force, 5 is war


class Simulation(JobSection):
    """A made-up world that takes the place of `data`'s files."""

    seed: int = Field(default=1, ge=0)
    states: int = Field(default=30, ge=4, le=2000)
    years: Years = [1950, 1999]
    disputes: int = Field(default=900, ge=50, le=200_000)


class Keys(JobSection):
    """A table's key columns, where they do not have the usual names."""

    ccode: str | None = None
    ccode_a: str | None = None
    ccode_b: str | None = None
    year: str | None = None
    start: str | None = None
    end: str | None = None


class UserTable(JobSection):
    file: str
    keys: Keys = Keys()
    codes: CodeSystem | None = None  # None: COW's, unless the numbers bear another system's marks
    source: str | None = None  # the data set and its release, in words
    citation: str | None = None  # one work a line


class Events(UserTable):
    """The user's own outcomes, in place of the dispute files."""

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
    sign: Literal[1, -1] | None = None  # 1: more of it never hurts the side that has it
    missing: list[float | str] = []
    not_missing: list[float] = []  # real values that look like missing-value codes
    combine: Literal["max", "min", "sum", "mean"] | None = None  # several rows with one key
    absent: float | str | None = None  # the value of a row that a sparse table leaves out


class Covariates(UserTable):
    unit: Unit
    ready_made: ReadyMade | None = None  # set by `covariates.NAME = true`
    years: Years | None = None  # what the table covers, if not its first to its last year
    carry_forward: bool = False
    sheet: str | None = None  # read if `file` is a workbook and names none itself
    stand_ins: bool = False  # let Austria's values serve for Austria-Hungary
    blank_end: Literal["ongoing", "unknown"] | None = None  # of a spell
    columns: dict[Name, Column] = Field(min_length=1)

    @property
    def dyadic(self) -> bool:
        return "dyad" in self.unit
