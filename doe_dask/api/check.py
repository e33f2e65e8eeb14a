"""What a job would do, without doing it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from doe_dask.ensemble.eras import plan_eras
from doe_dask.ensemble.folds import count_repeats
from doe_dask.ensemble.questions import is_dispute
from doe_dask.job.schema import Job
from doe_dask.stages import costs
from doe_dask.stages.session import read_inputs
from doe_dask.store.columns import shown_classes
from doe_dask.store.manifest import citations


def check_job(
    job: str | Path | Job,
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """
    Read and validate every input, and count the disputes, dyad-years and tasks. Fit nothing.

    Parameters
    ----------
    job : str, Path or Job
        The name of a built-in job, a TOML file or a job.
    data, overrides
        As in `run_job`.

    Returns
    -------
    dict
        What `doe check --json` prints.

    Examples
    --------
    >>> doe_dask.check_job("demo")["years"]
    [1950, 1999]
    """
    inputs = read_inputs(job, data, overrides)
    job, study, library = inputs.job, inputs.study, inputs.library
    eras = plan_eras(job, study)
    spans = [span for era in eras for span in costs.spans_of(job, study, library, era)]
    stages, classes = costs.scores_work(job, study, library), study.outcomes.classes
    dyads = sum(span.dyads for span in spans)
    seconds = costs.client_cost(len(study.events), dyads) + sum(work.seconds for work in stages)
    counts = np.bincount(study.events["outcome"], minlength=len(classes))
    judged = library.candidates if study.outcomes.has_winner else {}
    foreseeing = library.candidates if is_dispute(study.outcomes) and job.seen != "past" else {}
    coverage = study.coverage.astype(object)
    return {
        "simulated": study.simulated,
        "inputs": [
            {"role": source.role, "file": source.name, "release": source.release}
            for source in study.sources
        ],
        "disputes": len(study.events),
        "outcomes": {k: int(counts[classes.index(k)]) for k in shown_classes(study.outcomes)},
        "left_out": study.left_out,
        "repeated_events": count_repeats(study.events, study.outcomes) if job.events else 0,
        "years": [eras[0].first_year, eras[-1].last_year],
        "dyad_years": dyads,
        "projected_years": [year for span in spans if span.projected for year in span.years],
        "covariates": coverage.where(coverage.notna(), None).to_dict("records"),
        "notes": list(study.notes),
        "candidates": len(library.candidates),
        "not_monotone": [name for name in judged if not library.is_monotone(name)],
        "singling_out_states": [name for name in foreseeing if library.singles_out_states(name)],
        "tasks": {work.stage: work.tasks for work in stages},
        "estimated_cpu_seconds": round(seconds),
        "estimated_worker_bytes": costs.worker_bytes(job, study, library),
        "cite": citations(study.sources),
    }
