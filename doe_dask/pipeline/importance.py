"""`doe importance`: the nested loss of the ensemble, refitted without each variable."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.comparison import clustered_se
from doe_dask.ensemble.library import SUPER_LEARNER, Library
from doe_dask.ensemble.losses import row_losses
from doe_dask.errors import InputError
from doe_dask.features.sets import named_variables, variable_groups
from doe_dask.features.terms import Term
from doe_dask.pipeline.fitting import Fitter, event_dyads
from doe_dask.pipeline.imputing import Imputer
from doe_dask.pipeline.leaderboard import failures_table
from doe_dask.pipeline.nested import Trial, cross_validate, plan_trial
from doe_dask.pipeline.session import Inputs, Session

YEAR = "year"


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


def _drops(inputs: Inputs) -> list[Drop]:
    study, library, settings = inputs.study, inputs.library, inputs.job.importance
    covariates = [variable.name for variable in variable_groups(study)["covariates"]]
    groups = settings.groups or {name: [name] for name in (*COMPONENTS, *covariates, YEAR)}
    used = [term for each in library.candidates.values() for term in library.terms[each.features]]
    drops = []
    for group, names in groups.items():
        listed = [name for name in names if name != YEAR]
        variables = named_variables(listed, study, f"importance.groups.{group}")
        dropped = frozenset({variable.name for variable in variables} | ({YEAR} & set(names)))
        has_sides = YEAR not in dropped and all(name in study.panel for name in dropped)
        own = [Drop(group, side, dropped) for side in (settings.sides if has_sides else ["both"])]
        if settings.groups and not any(drop.removes(term) for drop in own for term in used):
            raise InputError(f"importance.groups.{group}: no candidate uses these variables.")
        drops += [drop for drop in own if any(map(drop.removes, used))]
    if not drops:
        raise InputError("no candidate uses any variable, so there is nothing to drop.")
    return drops


def importance_design(inputs: Inputs) -> tuple[list[Trial], list[Drop]]:
    settings = inputs.job.importance
    trials = [
        plan_trial(inputs.job, inputs.study, settings.scheme, repeat, settings.folds)
        for repeat in range(settings.repeats)
    ]
    return trials, _drops(inputs)


def compute_importance(session: Session) -> None:
    job, study = session.job, session.study
    trials, drops = importance_design(session)
    world = Imputer(job, study, session.runner).world("training", 1)
    fitter = Fitter(job, study, world, session.writer.store)
    full = session.library
    # CINC holds every component, so it would hand back what is dropped. No ensemble here has it.
    if any(drop.variables & set(COMPONENTS) for drop in drops):
        full = Drop("cinc", "both", frozenset({"cinc"})).applied(full)
    libraries = [full, *(drop.applied(full) for drop in drops)]
    cases = [(trial, library) for library in libraries for trial in trials]
    results = cross_validate(fitter, session.runner, "fit", cases, imputations=1, baselines={})

    rows = trials[0].rows
    losses = row_losses(np.array([r.predictions[SUPER_LEARNER] for r in results]), fitter.y[rows])
    kept, *reduced = losses.reshape(len(libraries), len(trials), len(rows)).mean(axis=1)
    table = pd.DataFrame(
        {
            "variable": drop.group,
            "side": drop.side,
            "loss_increase": (own - kept).mean(),
            "se": clustered_se(own - kept, event_dyads(study.events)[rows]),
            "loss": own.mean(),
            "full_loss": kept.mean(),
            "scheme": job.importance.scheme,
        }
        for drop, own in zip(drops, reduced, strict=True)
    )
    session.writer.add_table("importance.csv", table)
    failures = failures_table([fitted for result in results for fitted in result.fitted])
    session.writer.add_table("importance_failures.csv", failures)
