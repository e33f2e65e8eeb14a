"""What was run, on which files and for how long, and whom to cite."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from doe_dask.common.messages import counted
from doe_dask.report.blocks import SHARE_BAR, Block, Bullets, Section, TableBlock, tabulate
from doe_dask.report.reading import PAPER, has_scores
from doe_dask.store.run import Run

_HASH_DIGITS = 16


def timing_section(run: Run) -> Section | None:
    if not run.manifest.stages:
        return None
    stages = pd.DataFrame(
        {"stage": name, **stage.model_dump()} for name, stage in run.manifest.stages.items()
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
    return Section("Time", [tabulate("Time by stage", stages, columns, note)])


def _settings(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            yield prefix + key, json.dumps(value, ensure_ascii=False)


def _job_table(title: str, job: dict[str, Any]) -> TableBlock:
    settings = pd.DataFrame(_settings(job), columns=["key", "value"])
    return tabulate(title, settings, {"key": ("Key", ""), "value": ("Value", "")}, folded=True)


def _inputs(run: Run) -> TableBlock:
    table = pd.DataFrame(map(asdict, run.manifest.all_inputs))
    table["sha256"] = table["sha256"].str[:_HASH_DIGITS]
    columns = {
        "role": ("Role", ""),
        "name": ("File", ""),
        "release": ("Release", ""),
        "sha256": ("SHA-256 begins", ""),
    }
    return tabulate("Input files", table, columns, "The run's file run.json has the whole hashes.")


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
    blocks: list[Block] = [
        f"The job had the seed {job['seed']}. It chose the weights on {job['folds']} folds, and "
        f"tuned the candidates on {job['inner_folds']} folds within each.",
        *([f"The id of these scores is {run.scores_id}."] if has_scores(run) else []),
        *_other_origins(run),
        _inputs(run),
        _job_table("Every setting of the job", job),
        *([_job_table("The other job", against["job"])] if against else []),
        tabulate("Software", versions, columns, f"Source code: {manifest.code}.", folded=True),
        Bullets("Please cite", manifest.citations),
        f"The captions refer to {PAPER}, the working paper behind the 2019 article.",
    ]
    return Section("What was run", blocks)
