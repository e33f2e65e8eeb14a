"""Which variables importance drops, and what is left of a library without them."""

from dataclasses import dataclass, replace

from doe_dask.data.study import COMPONENTS, Study
from doe_dask.ensemble.library import Library
from doe_dask.errors import InputError
from doe_dask.features.sets import named_variables, variable_groups
from doe_dask.features.terms import Term
from doe_dask.job.schema import Importance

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


def plan_drops(settings: Importance, study: Study, library: Library) -> list[Drop]:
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
