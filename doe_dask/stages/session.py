"""What every job command starts with: checked inputs, a claimed folder and a way to run tasks."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from doe_dask.common.messages import InputError, Listener, counted
from doe_dask.data.load import load_study
from doe_dask.data.study import Source, Study
from doe_dask.ensemble.candidates import Library
from doe_dask.ensemble.library import build_library
from doe_dask.ensemble.questions import is_dispute
from doe_dask.job.loading import default_candidates, load_job
from doe_dask.job.schema import Job
from doe_dask.runtime.clusters import check_cluster
from doe_dask.runtime.runner import Runner
from doe_dask.stages.costs import REPORT, worker_bytes
from doe_dask.store.changes import upgrades
from doe_dask.store.files import Store
from doe_dask.store.manifest import SCORES, Manifest, OtherJob, Stage
from doe_dask.store.run import Run
from doe_dask.store.writing import RunWriter, has_whole_report, writing
from doe_dask.validation.verdicts import few_winners


@dataclass(frozen=True)
class Inputs:
    job: Job
    study: Study
    library: Library


def read_inputs(
    job: str | Path | Job, data: str | Path | None, overrides: Mapping[str, Any] | None
) -> Inputs:
    """Everything that can be checked without fitting is checked here."""
    resolved = load_job(job, overrides)
    study = load_study(resolved, str(data or os.environ.get("DOE_DATA", "")) or None)
    if len(study.events) < 2 * resolved.folds:
        causes = "".join(f"\n  {n:,} left out: {cause}" for cause, n in study.left_out.items())
        raise InputError(
            f"{counted(len(study.events), 'event is', 'events are')} too few for "
            f"{resolved.folds} folds. "
            f"Lower 'folds', or widen data.years.{causes}"
        )
    if study.events["outcome"].nunique() < 2:
        raise InputError("every event has the same outcome, so there is nothing to learn.")
    if study.outcomes.has_winner:
        winners = [study.outcomes.classes.index(name) for name in ("win_a", "win_b")]
        notes = few_winners(study.events["outcome"].isin(winners).sum())
        study = replace(study, notes=(*study.notes, *notes))
    library, idle = (
        build_library(resolved, study),
        resolved.idle(disputes=is_dispute(study.outcomes)),
    )
    usual = default_candidates(resolved, "decided", "winner", "other")
    if meant := ", ".join(name for name in idle if name not in usual):
        note = f'Not used: {meant}, whose stage is for other outcomes. Give it stage = "all".'
        study = replace(study, notes=(*study.notes, note))
    return Inputs(resolved.without(idle), study, library)


@dataclass(frozen=True)
class Placement:
    """Where the work is done and where its results go."""

    out: str | Path
    cluster: Any = "local"  # "local", "slurm", an address, or a distributed.Client
    workers: int | None = None
    replace: bool = False
    listener: Listener = field(default_factory=Listener)


@dataclass(frozen=True)
class Session(Inputs):
    writer: RunWriter
    runner: Runner


def _compute_and_publish(
    inputs: Inputs,
    placement: Placement,
    writer: RunWriter,
    compute: Callable[[Session], None],
    draw_report: Callable[[Run], object],
) -> Run:
    wall, cpu = time.monotonic(), time.process_time()
    with ExitStack() as resources, threadpool_limits(1):  # the cores are the workers'
        runner = Runner(
            writer.store,
            resources,
            cluster=placement.cluster,
            workers=placement.workers,
            listener=placement.listener,
            watchdog=writer.claim.require_held,
            worker_bytes=worker_bytes(inputs.job, inputs.study, inputs.library),
        )
        if placement.cluster != "local":
            runner.client  # noqa: B018 - a wrong address is told at once
        writer.begin()
        compute(Session(inputs.job, inputs.study, inputs.library, writer, runner))
    stages = runner.stages
    waited = sum(stage.wall_seconds for stage in stages.values())
    client = Stage(
        cpu_seconds=time.process_time() - cpu, wall_seconds=time.monotonic() - wall - waited
    )
    writer.manifest.add_stages(writer.part, stages | {"client": client})
    placement.listener.stage_started(REPORT.stage, 1, 0, REPORT.seconds)
    draft = writer.draft()
    draw_report(draft)
    run = writer.publish(draft)
    placement.listener.task_finished(REPORT.seconds)
    placement.listener.stage_finished()
    if upgrades(run.manifest, run.manifest, SCORES, writer.part):
        placement.listener.notice(
            f"The folder's scores are from other software, so this {writer.part} may not describe "
            "them. `doe run --replace` makes them afresh."
        )
    for part in writer.withdrawn_parts:
        placement.listener.notice(
            f"Withdrew the {part}, as damaged or made by another job or version. Run its command "
            "again; fits that still apply are reused."
        )
    return run


def make_part(
    part: str,
    inputs: Inputs,
    placement: Placement,
    compute: Callable[[Session], None],
    draw_report: Callable[[Run], object],
    against: Inputs | None = None,
    also_read: Sequence[Source] = (),
) -> Run:
    """Compute one part of a run folder, such as "scores", unless it is already there and whole."""
    if isinstance(placement.cluster, str):
        check_cluster(placement.cluster, placement.workers)
    for note in inputs.study.notes:
        placement.listener.notice(note)
    manifest = Manifest.describe(inputs.job, inputs.study)
    manifest.origins[part] = manifest.origin(part).model_copy(update={"inputs": list(also_read)})
    if against:
        other = Manifest.describe(against.job, against.study)
        manifest.against = OtherJob(job=other.job, inputs=other.inputs)
    with writing(Store.at(placement.out), part, manifest, replace=placement.replace) as writer:
        if (run := writer.already_whole()) is None:
            return _compute_and_publish(inputs, placement, writer, compute, draw_report)
    if has_whole_report(run):
        placement.listener.notice("Already complete; nothing was recomputed.")
    else:
        placement.listener.notice("The results are complete. Drawing the damaged report again.")
        draw_report(run)
    return run
