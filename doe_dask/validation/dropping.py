"""What each variable or table of covariates adds: the ensemble refitted without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from doe_dask.common.messages import InputError
from doe_dask.data.study import COMPONENTS, Study
from doe_dask.ensemble.candidates import Library
from doe_dask.ensemble.folds import event_dyads
from doe_dask.ensemble.losses import clustered_se
from doe_dask.features.terms import Term, named_variables, variable_groups
from doe_dask.job.schema import Importance
from doe_dask.validation.nested import Nested, ensemble_losses
from doe_dask.validation.verdicts import critical_value

YEAR = "year"
ALL_TABLES, NO_TABLE = "all", ""


@dataclass(frozen=True)
class Drop:
    group: str
    side: str
    variables: frozenset[str]

    def removes(self, term: Term) -> bool:
        if YEAR in self.variables and (term.times_year or not term.variable):
            return True
        on_side = self.side == "both" or term.side in (self.side, "pair")
        return term.variable in self.variables and on_side

    def applied(self, library: Library) -> Library:
        kept = {
            name: tuple(term for term in terms if not self.removes(term))
            for name, terms in library.terms.items()
        }
        return replace(library, terms=kept)


def plan_drops(settings: Importance, study: Study, library: Library) -> list[Drop]:
    covariates = [variable.name for variable in variable_groups(study)["covariates"]]
    groups = settings.groups or {name: [name] for name in (*COMPONENTS, *covariates, YEAR)}
    used = [term for c in library.candidates.values() for term in library.terms[c.features]]
    drops = []
    for group, names in groups.items():
        listed = [name for name in names if name != YEAR]
        variables = named_variables(listed, study, f"importance.groups.{group}")
        dropped = frozenset({variable.name for variable in variables} | ({YEAR} & set(names)))
        has_sides = YEAR not in dropped and all(name in study.panel for name in dropped)
        sided = [Drop(group, side, dropped) for side in (settings.sides if has_sides else ["both"])]
        if settings.groups and not any(drop.removes(term) for drop in sided for term in used):
            raise InputError(f"importance.groups.{group}: no candidate uses these variables.")
        drops += [drop for drop in sided if any(map(drop.removes, used))]
    if not drops:
        raise InputError("no candidate uses any variable, so there is nothing to drop.")
    return drops


def libraries_to_compare(library: Library, drops: Sequence[Drop]) -> list[Library]:
    """The full library, and then what each drop leaves of it."""
    # CINC holds every component, so it would hand back what is dropped. No ensemble here has it.
    if any(drop.variables & set(COMPONENTS) for drop in drops):
        library = Drop("cinc", "both", frozenset({"cinc"})).applied(library)
    return [library, *(drop.applied(library) for drop in drops)]


def importance_table(
    drops: Sequence[Drop], results: Sequence[Sequence[Nested]], study: Study
) -> pd.DataFrame:
    """
    `results` has the repeats of each of the `libraries_to_compare`. As the screen's do, the
    intervals all hold at once.
    """
    full, *reduced = (ensemble_losses(repeats, study) for repeats in results)
    trial = results[0][0].trial
    dyads = event_dyads(study.events)[trial.rows]
    table = pd.DataFrame(
        {
            "variable": drop.group,
            "side": drop.side,
            "loss_increase": (losses - full).mean(),
            "se": clustered_se(losses - full, dyads),
            "loss": losses.mean(),
            "full_loss": full.mean(),
            "scheme": trial.scheme,
        }
        for drop, losses in zip(drops, reduced, strict=True)
    )
    rise = table["loss_increase"]
    margin = critical_value(len(drops), len(set(dyads)) - 1) * table["se"]
    return table.assign(increase_low=rise - margin, increase_high=rise + margin)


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
        quantile = critical_value(n_tests, len(set(dyads)) - 1)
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
