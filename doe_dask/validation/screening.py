"""Which tables of covariates help: each against capabilities alone, on the same outer folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd
from scipy import stats

from doe_dask.data.study import Study
from doe_dask.ensemble.folds import event_dyads
from doe_dask.ensemble.library import Library
from doe_dask.errors import InputError
from doe_dask.validation.dropping import Drop
from doe_dask.validation.metrics import clustered_se
from doe_dask.validation.nested import Nested, ensemble_losses

ALL_TABLES, NO_TABLE = "all", ""
CONFIDENCE = 0.95


def plan_variants(study: Study, library: Library) -> dict[str, tuple[Study, Library]]:
    """
    With no table, each table alone, and all of them.

    A variant lacks the other tables even while it is imputed, so adding one changes no other.
    """
    if not len(study.coverage):
        raise InputError("the job has no covariates to screen. Add a [covariates.NAME] table.")
    tables = study.coverage.groupby("table", sort=False)["column"].agg(frozenset).to_dict()
    if ALL_TABLES in tables:
        raise InputError(f"covariates.{ALL_TABLES}: the screen needs that name; choose another.")
    everything, variants = frozenset(study.coverage["column"]), {}
    for name, kept in {NO_TABLE: frozenset(), **tables, ALL_TABLES: everything}.items():
        reduced = replace(
            study,
            country_covariates=tuple(v for v in study.country_covariates if v.name in kept),
            dyad_covariates=tuple(c for c in study.dyad_covariates if c.variable.name in kept),
        )
        variants[name] = reduced, Drop(name, "both", everything - kept).applied(library)
    return variants


def screen_table(results: Mapping[str, Sequence[Nested]], study: Study) -> pd.DataFrame:
    """
    Each variant's gain in log loss an event. Within a scheme, the intervals all hold at once with
    the stated confidence, by Bonferroni's rule.
    """
    tried = [name for name in results if name != NO_TABLE]
    n_tests = len(tried) if len(tried) > 2 else 1  # one table is all of them
    rows = []
    for scheme in dict.fromkeys(result.trial.scheme for result in results[NO_TABLE]):
        by_variant = {n: [r for r in results[n] if r.trial.scheme == scheme] for n in results}
        dyads = event_dyads(study.events)[by_variant[NO_TABLE][0].trial.rows]
        quantile = stats.t.isf((1 - CONFIDENCE) / 2 / n_tests, len(set(dyads)) - 1)
        baseline = ensemble_losses(by_variant[NO_TABLE], study)
        for name in tried:
            gains = baseline - ensemble_losses(by_variant[name], study)
            gain, se = gains.mean(), clustered_se(gains, dyads)
            interval = {"gain_low": gain - quantile * se, "gain_high": gain + quantile * se}
            rows.append(
                {"covariates": name, "scheme": scheme, "gain": gain, **interval, "se": se}
                | {"baseline_loss": baseline.mean()}
            )
    return pd.DataFrame(rows)
