"""Two models on the same rows, compared in sample and out of sample."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from doe_dask.compare.inference import fit_design, vuong
from doe_dask.compare.sample import Sample, draw_sample
from doe_dask.compare.specification import Specification
from doe_dask.compare.validation import Fold, FoldLoss, fold_loss, null_loss
from doe_dask.store.run import Run


@dataclass(frozen=True)
class Comparison:
    """A row of the paper's Table 4, and what lies behind it."""

    study: Specification
    n: int
    aic_cinc: float
    aic_doe: float
    vuong: float  # positive where DOE fits better
    prl_cinc: float
    prl_doe: float
    null_loss: float
    coefficients: pd.DataFrame  # model, equation, term, estimate, se, z, p
    outcome_levels: list[str]
    clusters: int
    sides: str
    left_out: dict[str, int]
    projected_rows: int
    simulated: bool
    warnings: list[str]


def compare(run: Run, study: Specification, refit: Callable[..., list[FoldLoss]]) -> Comparison:
    """`refit(title, function, data, folds)` calls the function for each fold, wherever it likes."""
    sample = draw_sample(run, study)
    fits = {kind: fit_design(design, sample.clusters) for kind, design in sample.designs.items()}
    folds = [Fold(study.seed, r, study.folds, k) for r, k in np.ndindex(study.repeats, study.folds)]
    null, prl, warnings = null_loss(sample.y), {}, sample.notes + _doubts(sample)
    for kind, design in sample.designs.items():
        losses = refit(f"{study.title}, {kind.upper()}", fold_loss, design.problem, folds)
        prl[kind] = 1 - sum(loss.total for loss in losses) / (study.repeats * len(sample.y) * null)
        problems = fits[kind].problems + _fold_problems(losses)
        warnings += [f"{kind.upper()} model, {problem}." for problem in problems]
    coefficients = pd.concat(
        {kind: fit.coefficients for kind, fit in fits.items()}, names=["model"]
    )
    return Comparison(
        study=study,
        n=len(sample.y),
        aic_cinc=fits["cinc"].aic,
        aic_doe=fits["doe"].aic,
        vuong=vuong(fits["cinc"], fits["doe"]),
        prl_cinc=prl["cinc"],
        prl_doe=prl["doe"],
        null_loss=null,
        coefficients=coefficients.reset_index(level="model").reset_index(drop=True),
        outcome_levels=sample.levels,
        clusters=len(np.unique(sample.clusters)),
        sides=str(sample.sides),
        left_out=sample.left_out,
        projected_rows=sample.projected_rows,
        simulated=run.manifest.simulated,
        warnings=warnings,
    )


def _doubts(sample: Sample) -> list[str]:
    cinc, doe = (set(design.terms) for design in sample.designs.values())
    doubts = {
        "One model is nested in the other, so Vuong's statistic is not standard normal.": (
            cinc <= doe or doe <= cinc
        ),
        "There is one cluster, which gives no standard errors.": np.ptp(sample.clusters) == 0,
        f"{sample.projected_rows:,} rows have projected scores.": sample.projected_rows,
    }
    return [doubt for doubt, holds in doubts.items() if holds]


def _fold_problems(losses: list[FoldLoss]) -> list[str]:
    counts = {
        "no convergence": sum(not loss.converged for loss in losses),
        "separation": sum(loss.separated for loss in losses),
    }
    return [f"{what} in {n} of {len(losses)} training folds" for what, n in counts.items() if n]
