"""From a job to a Study: every input read, validated and joined."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from doe_dask.common.messages import InputError
from doe_dask.data import releases, simulate
from doe_dask.data.covariates import add_covariates, check_covariates
from doe_dask.data.disputes import read_disputes
from doe_dask.data.downloads import InputFiles
from doe_dask.data.events import read_events
from doe_dask.data.states import name_states, state_lists
from doe_dask.data.study import CODE_LIMIT, COMPONENTS, COW_MISSING, DISPUTE_OUTCOMES, Source, Study
from doe_dask.data.tables import Table, parse_table
from doe_dask.data.tables.locations import Choices, ending, split_choices
from doe_dask.data.tables.table import first_of_each_key
from doe_dask.job.input_schema import Covariates
from doe_dask.job.schema import Job


def load_study(job: Job, data_dir: str | None) -> Study:
    """
    Read and check everything that the job names.

    A file is an absolute path, an fsspec URL, or a name in `data_dir`. Without a `data_dir`, the
    publishers' files are downloaded to the user's cache.
    """
    check_covariates(job.covariates)
    roles = ["capabilities"] if job.events else ["capabilities", "disputes", "participants"]
    names = [] if job.simulation else [getattr(job.data, role) for role in roles]
    names += [job.events.file] if job.events else []
    names += map(_location, job.covariates.values())
    ready_made = [spec.file for spec in job.covariates.values() if spec.ready_made]
    inputs = InputFiles(names, data_dir, ready_made)
    if job.simulation:
        files = list(simulate.simulated_files(job.simulation, job.data).items())[: len(roles)]
        tables = [parse_table(name, raw) for name, raw in files]
    else:
        tables = [inputs.read(name) for name in names[: len(roles)]]
    study = _without_covariates(job, inputs, dict(zip(roles, tables, strict=True)), data_dir)
    sources = list(study.sources)

    def covariate_tables() -> Iterator[tuple[str, Table]]:
        for key, spec in job.covariates.items():  # one at a time, since each may be large
            table = inputs.read(_location(spec))
            sources.append(releases.other_source(f"covariates.{key}", table, spec))
            yield key, releases.without_published_repeats(table)

    study = add_covariates(study, job, covariate_tables())
    return replace(study, sources=tuple(sources))


def _location(spec: Covariates) -> str:
    is_workbook = ending(spec.file).startswith((".xls", ".ods"))
    if not (spec.sheet and is_workbook) or Choices.parse(split_choices(spec.file)[1]).part:
        return spec.file
    return f"{spec.file}#{spec.sheet}"


def _without_covariates(
    job: Job, inputs: InputFiles, tables: dict[str, Table], data_dir: str | None
) -> Study:
    for role, table in tables.items():
        releases.check_role(table, f"data.{role}")
    panel = read_panel(tables["capabilities"])
    sources = [releases.capabilities_source(tables["capabilities"], panel)]
    if job.events:
        table = inputs.read(job.events.file)
        sources.append(releases.other_source("events", table, job.events))
        events, outcomes, left_out, notes = read_events(table, job.events, panel, job.data.years)
        notes = [f"events: {note}" for note in notes]
    else:
        pair = tables["disputes"], tables["participants"]
        sources += releases.dispute_sources(*pair)
        events, left_out, notes = read_disputes(*pair, panel, job.data)
        outcomes = DISPUTE_OUTCOMES
    naming = [table for role, table in tables.items() if role != "disputes"]
    if job.simulation:
        sources[: len(tables)] = [
            Source(source.role, source.name, source.sha256, "simulated")
            for source in sources[: len(tables)]
        ]
    else:
        naming += state_lists(data_dir)
    return Study(
        panel=panel,
        events=events,
        outcomes=outcomes,
        scoring_years=_scoring_years(job, panel),
        left_out=left_out,
        states=name_states(panel["ccode"], naming),
        sources=tuple(sources),
        simulated=job.simulation is not None,
        notes=tuple(notes),
        participants=tables.get("participants"),
        disputes=tables.get("disputes"),
    )


def read_panel(table: Table) -> pd.DataFrame:
    """`ccode`, `year`, the components and `cinc`, sorted by year and ccode, NaN in gaps."""
    ccode, year = table.codes("ccode"), table.years("year")
    names = [*COMPONENTS, "cinc"]
    values = np.column_stack([table.numbers(name, missing=COW_MISSING) for name in names])
    for name, column in zip(names, values.T, strict=True):
        table.refuse(column < 0, name, "is negative; write -9 or nothing for a missing value")
        if np.isnan(column).all():
            raise InputError(f"{table.name}: the column {name!r} has no values.")
    table.refuse(values[:, -1] > 1, "cinc", "is above 1, but CINC is a share of the world's total")
    rows = first_of_each_key(
        table, year * CODE_LIMIT + ccode, list(values.T), ["ccode", "year", *names]
    )
    panel = pd.DataFrame(values[rows], columns=names)
    panel.insert(0, "ccode", ccode[rows])
    panel.insert(1, "year", year[rows])
    return panel


def _scoring_years(job: Job, panel: pd.DataFrame) -> tuple[int, int]:
    start, end = int(panel["year"].min()), int(panel["year"].max())
    first, last = job.scoring.years or (start, end)
    if last > end and not job.scoring.project:
        raise InputError(
            f"scoring.years is [{first}, {last}], but the capabilities cover {start} to {end}. "
            "Choose years for which they have rows, or forecast the later ones with "
            "scoring.project = true."
        )
    if first < start or not (last > end or panel["year"].between(first, last).any()):
        raise InputError(
            f"scoring.years is [{first}, {last}], but the capabilities cover {start} to {end}. "
            "Choose years for which they have rows."
        )
    return first, last
