"""What was run, on which files and for how long, and whom to cite."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from doe_dask.common.messages import counted, stage_title
from doe_dask.report.blocks import SHARE_BAR, Block, Bullets, Finding, Section, tabulate
from doe_dask.report.reading import PAPER, has_scores
from doe_dask.store.columns import KEY_COLUMNS
from doe_dask.store.run import Run

_HASH_DIGITS = 16


def _timing(run: Run) -> Block:
    stages = pd.DataFrame(
        {"stage": ": ".join(map(stage_title, name.split(": "))), **stage.model_dump()}
        for name, stage in run.manifest.stages.items()
    )
    total = stages.drop(columns="stage").sum()
    stages["share"] = stages["cpu_seconds"] / total["cpu_seconds"]
    stages.loc[len(stages)] = {"stage": "Total", **total}
    columns = {
        "stage": ("Stage", ""),
        "tasks": ("Tasks", ",.0f"),
        "reused": ("Reused", ",.0f"),
        "wall_seconds": ("Wall seconds", ",.1f"),
        "cpu_seconds": ("CPU seconds", ",.1f"),
        "share": ("Share of CPU", SHARE_BAR),
    }
    note = (
        "A task reused from an earlier attempt counts in CPU time at what it once cost, and not in "
        "wall time. Drawing this report is not counted."
    )
    return tabulate("Time by stage", stages, columns, note, main=["cpu_seconds"], folded=True)


def _settings(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            yield prefix + key, json.dumps(value, ensure_ascii=False)


def _job_table(title: str, job: dict[str, Any]) -> Block:
    settings = pd.DataFrame(_settings(job), columns=["key", "value"])
    return tabulate(title, settings, {"key": ("Key", ""), "value": ("Value", "")}, folded=True)


def _inputs(run: Run) -> Block:
    table = pd.DataFrame(map(asdict, run.manifest.all_inputs))
    table["sha256"] = table["sha256"].str[:_HASH_DIGITS]
    columns = {
        "role": ("Role", ""),
        "name": ("File", ""),
        "release": ("Release", ""),
        "sha256": ("SHA-256 begins", ""),
    }
    note = "The run's file run.json has the whole hashes."
    return tabulate("Input files", table, columns, note, main=["name"], folded=True)


def _columns(run: Run) -> Block:
    """As the codebooks have them."""
    table = pd.DataFrame(map(asdict, [*KEY_COLUMNS, *run.manifest.columns]))
    columns = {"name": ("Column", ""), "label": ("Meaning", "")}
    return tabulate("The columns of the scores' files", table, columns, folded=True)


def _other_origins(run: Run) -> Iterator[str]:
    """The parts of a folder need not all come from the same effort, or the same code."""
    manifest = run.manifest
    for part in manifest.parts:
        origin = manifest.origin(part)
        if (origin.folds, origin.imputations) != (run.job.folds, run.job.imputations):
            imputations = counted(origin.imputations, "imputation")
            yield f"The {part} used {origin.folds} folds and {imputations}."
        if origin.code != manifest.code:
            yield f"The {part} came from another version of doe-dask than the scores did."


def section(run: Run) -> Section | None:
    manifest = run.manifest
    recorded = manifest.model_dump(mode="json", include={"job", "against"})
    job, against = recorded["job"], recorded["against"]
    versions = pd.DataFrame(list(manifest.versions.items()), columns=["name", "version"])
    columns = {"name": ("Package", ""), "version": ("Version", "")}
    scores = f"The scores' id is {run.scores_id}. " if has_scores(run) else ""
    blocks: list[Block] = [
        Finding(
            f"{scores}The job had the seed {job['seed']}, {job['folds']} folds for the weights, "
            f"and {job['inner_folds']} within each for tuning."
        ),
        *_other_origins(run),
        _inputs(run),
        *([_columns(run)] if has_scores(run) else []),
        _job_table("Every setting of the job", job),
        *([_job_table("The other job", against["job"])] if against else []),
        tabulate("Software", versions, columns, f"Source code: {manifest.code}.", folded=True),
        *([_timing(run)] if manifest.stages else []),
        Bullets(manifest.citations, "Please cite"),
        f"The captions refer to {PAPER}, the working paper behind the 2019 article.",
    ]
    return Section("What was run", blocks)
