"""The tables that describe a run's inputs."""

from itertools import pairwise

import numpy as np
import pandas as pd

from doe_dask.data.study import Study
from doe_dask.ensemble.plans import event_pairs
from doe_dask.features.terms import Term, design_matrix
from doe_dask.features.world import World
from doe_dask.learners.ordered_logit import OrderedLogit
from doe_dask.store.layout import TableName


def events_table(study: Study, world: World) -> pd.DataFrame:
    pairs = event_pairs(study, world, 0)
    incomplete = world.incomplete(pairs.a) | world.incomplete(pairs.b)
    return study.events.assign(
        outcome=np.array(study.outcomes.classes)[study.events["outcome"]],
        imputed=incomplete | world.dyad_gaps(pairs.a, pairs.b),
    )


def outcomes_table(study: Study) -> pd.DataFrame:
    """The paper's Table 1."""
    classes = study.outcomes.classes
    counts = np.bincount(study.events["outcome"], minlength=len(classes))
    return pd.DataFrame({"outcome": classes, "count": counts, "proportion": counts / counts.sum()})


def capability_ratio_table(study: Study, world: World, terms: tuple[Term, ...]) -> pd.DataFrame:
    """The paper's Table 2, on the first imputation."""
    ratio = design_matrix(terms, event_pairs(study, world, 0))
    model = OrderedLogit().fit(ratio, study.events["outcome"])
    seen = [study.outcomes.classes[k] for k in model.classes_]
    rows = [("log_capability_ratio", model.coef_[0], model.coef_se_[0])]
    cuts = [f"{low}|{high}" for low, high in pairwise(seen)]
    rows += zip(cuts, model.cutpoints_, model.cutpoints_se_, strict=True)
    return pd.DataFrame(rows, columns=["term", "estimate", "se"])


def variables_table(study: Study, world: World) -> pd.DataFrame:
    """The paper's Table 5."""
    return pd.DataFrame(
        {
            "variable": scale.variable.name,
            "share_zero": (study.panel[scale.variable.name] == 0).mean(),
            "share_missing": study.panel[scale.variable.name].isna().mean(),
            "transform": scale.variable.transform,
            "log2_theta": np.log2(scale.theta) if scale.variable.transform == "asinh" else np.nan,
        }
        for scale in world.scales.states
    )


def imputations_table(study: Study, world: World) -> pd.DataFrame:
    """On the raw scale, where observed values are exactly the file's."""
    names, observed = world.scales.names, study.panel[world.scales.names].to_numpy(float)
    frames = []
    for index, draw in enumerate(world.draws):
        keys = {"imputation": index + 1, "ccode": world.ccode, "year": world.year}
        raw = np.where(world.gaps, world.scales.invert(draw), observed)
        frames.append(pd.DataFrame({**keys, **dict(zip(names, raw.T, strict=True))}))
    return pd.concat(frames, ignore_index=True)


def data_tables(
    study: Study, training: World, scoring: World, ratio_terms: tuple[Term, ...]
) -> dict[str, pd.DataFrame]:
    tables: dict[str, pd.DataFrame] = {
        TableName.EVENTS: events_table(study, training),
        TableName.OUTCOMES: outcomes_table(study),
        TableName.VARIABLES: variables_table(study, training),
        TableName.STATES: study.states,
        TableName.OBSERVED: study.panel,
        TableName.IMPUTATIONS: imputations_table(study, training),
        TableName.SCORING_IMPUTATIONS: imputations_table(study, scoring),
    }
    if study.outcomes.ordered:
        tables[TableName.CAPABILITY_RATIO] = capability_ratio_table(study, training, ratio_terms)
    if len(study.coverage):
        tables[TableName.COVERAGE] = study.coverage
    return tables
