"""From a job to a Study: every input read, validated and joined."""

import os

import pandas as pd

from doe_dask.data import releases, simulate
from doe_dask.data.capabilities import read_panel
from doe_dask.data.disputes import read_disputes
from doe_dask.data.locations import find_in_folder, is_url
from doe_dask.data.states import name_states
from doe_dask.data.study import DISPUTE_OUTCOMES, Source, Study
from doe_dask.data.tables import Table, parse_table, read_table
from doe_dask.errors import InputError
from doe_dask.job.schema import Job


def load_study(job: Job, data_dir: str | None) -> Study:
    roles = ["data.capabilities", "data.disputes", "data.participants"]
    if job.simulation:
        tables = [parse_table(*file) for file in simulate.simulated_files(job.simulation).items()]
    else:
        names = [job.data.capabilities, job.data.disputes, job.data.participants]
        tables = [_read(name, data_dir) for name in names]
    for role, table in zip(roles, tables, strict=True):
        releases.check_role(table, role)
    nmc, mida, midb = tables
    panel = read_panel(nmc)
    if job.simulation:
        sources = [Source(r, t.name, t.sha256, "simulated") for r, t in zip(roles, tables)]
    else:
        sources = [releases.capabilities_source(nmc), *releases.dispute_sources(mida, midb)]
    events, left_out = read_disputes(mida, midb, panel, job.data.years)
    return Study(
        panel=panel,
        events=events,
        outcomes=DISPUTE_OUTCOMES,
        scoring_years=_scoring_years(job, panel),
        left_out=left_out,
        states=name_states(panel, [nmc, midb]),
        sources=tuple(sources),
        simulated=job.simulation is not None,
    )


def _read(name: str, data_dir: str | None) -> Table:
    if is_url(name) or os.path.isabs(name):
        return read_table(name)
    if data_dir and (location := find_in_folder(data_dir, name)):
        return read_table(location)
    raise InputError(f"Put {name!r} in a folder and name that folder with --data.")


def _scoring_years(job: Job, panel: pd.DataFrame) -> tuple[int, int]:
    start, end = int(panel["year"].min()), int(panel["year"].max())
    first, last = job.scoring.years or (start, end)
    if first < start or last > end:
        raise InputError(
            f"scoring.years is [{first}, {last}], but the capabilities cover {start} to {end}. "
            "Choose years inside that range."
        )
    return first, last
