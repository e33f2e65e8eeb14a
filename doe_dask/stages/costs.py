"""Estimates of CPU seconds and memory, for ordering tasks, the progress bar and `doe check`."""

from collections.abc import Collection, Sequence
from math import isnan, prod

from doe_dask.common.messages import Work
from doe_dask.data.study import COMPONENTS, DyadColumn, Study
from doe_dask.ensemble.candidates import Candidate, Library, baselines_of
from doe_dask.ensemble.eras import Era, Span, last_data_year, plan_eras, plan_spans
from doe_dask.ensemble.questions import WINNER
from doe_dask.ensemble.resampling import MOST_FOLDS
from doe_dask.forecast.combination import refit_years
from doe_dask.forecast.history import History, build_history
from doe_dask.job.schema import Job

TASK_OVERHEAD = 0.003
START = 10
REPORT = Work("report", 1, 3)
DIAGNOSTIC_DRAWS = 9
ZARR_WRITING, DRAW_WRITING = 5e-7, 7e-8  # for each dyad-year
_ROWS, _FEATURES = 1400, 13  # at which the learners' prices hold
_SHARE_WITH_WEIGHT = 0.6
_SHARE_WITH_GAPS = 0.2
_CALL = 3e-5  # what it costs a learner to predict anything at all


def _count(candidate: Candidate) -> int:
    """How many trees or nets it has."""
    name = candidate.kind.price.count
    return max(candidate.setting(name)) if name else 1


def fit_cost(candidate: Candidate, rows: int, features: int, inner_folds: int) -> float:
    price = candidate.kind.price
    one = price.fit * _count(candidate) * (rows / _ROWS) ** price.growth
    fits = prod(len(values) for name, values in candidate.grid.items() if name not in price.shared)
    out_of_bag = candidate.setting("out_of_bag")[0] is True
    tuning = 0 if len(candidate.settings()) == 1 else fits * (1 if out_of_bag else inner_folds)
    return one * (1 + tuning) * (max(features, 3) / _FEATURES) ** 0.6


def plan_cost(
    job: Job, library: Library, candidates: Sequence[Candidate], rows: int, folds: int
) -> float:
    """To fit each candidate in each fold, and then on all the rows."""
    return sum(
        fit_cost(candidate, size, len(library.terms[candidate.features]), job.inner_folds)
        for candidate in candidates
        for size in [rows - rows // folds] * folds + [rows]
    )


def imputation_cost(rows: int, variables: int, dyad_columns: Sequence[DyadColumn]) -> float:
    return TASK_OVERHEAD + 2.7e-6 * rows * (variables - 3) + 0.4 * len(dyad_columns)


def study_imputation_cost(study: Study) -> float:
    variables = len(COMPONENTS) + 1 + len(study.country_covariates)
    return imputation_cost(len(study.panel), variables, study.dyad_covariates)


def _cell_cost(library: Library, study: Study | None) -> float:
    """For one ensemble to score one pair of the study's grids or, without a study, one row."""
    microseconds = 0.0
    # A table that lists only some pairs, as one of contiguity does, leaves the rest a usual value.
    sparse = {
        column.variable.name
        for column in (study.dyad_covariates if study else ())
        if column.variable.kind != "numeric" or not isnan(column.absent)
    }
    for candidate in library.candidates.values():
        price, terms = candidate.kind.price, library.terms[candidate.features]
        of_pair = [
            term for term in terms if term.side == "pair" and not candidate.kind.takes_pair_columns
        ]
        dense = study is None or any(term.variable not in sparse for term in of_pair)
        cell = price.row if dense else price.grid + 0.1 * price.row * bool(of_pair)
        microseconds += _SHARE_WITH_WEIGHT * cell * _count(candidate)
    return 1e-6 * microseconds


def _calls_cost(job: Job, library: Library, ensembles: int, blocks: int) -> float:
    """What a year costs however few its pairs."""
    calls = blocks + job.folds * (job.seen == "other_pairs")
    return _CALL * calls * ensembles * _SHARE_WITH_WEIGHT * len(library.candidates)


def scoring_cost(job: Job, study: Study, library: Library, span: Span) -> float:
    imputations = job.scoring.imputations or job.imputations
    repeats = job.scoring.paths if span.projected else 1 + _SHARE_WITH_GAPS * (imputations - 1)
    inputs = 2e-7 * len(study.dyad_covariates)
    scoring = repeats * (job.imputations * _cell_cost(library, study) + inputs)
    by_dyad = scoring + 1e-6 + 2e-10 * len(span.era.training) + 6e-8 * job.scoring.draws
    by_year = 3 * TASK_OVERHEAD + _calls_cost(job, library, job.imputations, imputations + 2)
    return by_dyad * span.dyads + by_year * len(span.years)


def is_quick_to_score(library: Library, study: Study) -> bool:
    """Whether a draw's log odds are better predicted again than kept on the disk."""
    return _cell_cost(library, study) < 5e-7


def spans_of(job: Job, study: Study, library: Library, era: Era) -> list[Span]:
    return plan_spans(job, study, era, is_quick=is_quick_to_score(library, study))


def draw_costs(
    job: Job, study: Study, library: Library, spans: Sequence[Span]
) -> tuple[float, float]:
    """To refit one draw, and to predict with it."""
    candidates, folds = list(library.candidates.values()), min(job.folds, MOST_FOLDS)
    rows = {span.era.name: len(span.era.training) for span in spans}.values()
    fitting = sum(plan_cost(job, library, candidates, n, folds) for n in rows)
    by_dyad = _cell_cost(library, study) + 2e-7 * len(study.dyad_covariates)
    scoring = sum(by_dyad * span.dyads + 5e-4 * len(span.years) for span in spans)
    return study_imputation_cost(study) + fitting, scoring


def checking_cost(job: Job, library: Library, events: int, what_ifs: int) -> float:
    repeats = 1 + _SHARE_WITH_GAPS * ((job.scoring.imputations or job.imputations) - 1)
    weighing = 12 * what_ifs * (job.imputations + min(job.scoring.draws, 20))  # six inputs, twice
    rows = (events * repeats + 2 * what_ifs) * job.imputations + weighing
    return 0.3 + rows * _cell_cost(library, None)


def refit_cost(history: History) -> float:
    return len(history.ccode) / 150


def forecasting_work(history: History, years: Collection[int]) -> Work:
    return Work("forecast", len(years), sum(refit_cost(history.until(year)) for year in years))


def imputing_work(studies: Sequence[Study], count: int) -> Work:
    return Work("impute", count * len(studies), count * sum(map(study_imputation_cost, studies)))


def fitting_work(
    stage: str, job: Job, library: Library, rows: Sequence[int], baselines: Sequence[Candidate] = ()
) -> Work:
    """An ensemble for each of those numbers of `rows`, and beside it the baselines."""
    fitted = [*library.candidates.values(), *baselines]
    fits = len(rows) * len(fitted) * (job.folds + 1)
    seconds = sum(plan_cost(job, library, fitted, n, job.folds) for n in rows)
    return Work(stage, fits, seconds + fits * TASK_OVERHEAD)


def together(parts: Sequence[Work]) -> Work:
    return Work(parts[0].stage, sum(p.tasks for p in parts), sum(p.seconds for p in parts))


def scores_work(job: Job, study: Study, library: Library) -> list[Work]:
    """The stages of `doe run`."""
    eras, draws = plan_eras(job, study), job.scoring.draws
    spans = [span for era in eras for span in spans_of(job, study, library, era)]
    imputed = job.imputations + (job.scoring.imputations or job.imputations) + DIAGNOSTIC_DRAWS
    rows, dyads = [len(era.training) for era in eras], sum(span.dyads for span in spans)
    baselines = (list(baselines_of(m).values()) for m in range(job.imputations))
    stages = [
        imputing_work([study], imputed),
        together([fitting_work("fit", job, library, rows, some) for some in baselines]),
    ]
    if eras[-1].last_year > (end := last_data_year(study)):
        history = build_history(study)
        stages.append(forecasting_work(history, refit_years(history, end)))
    draws *= bool(spans)
    scoring = sum(scoring_cost(job, study, library, span) for span in spans)
    probed = len(eras) + (eras[-1].first_year <= end < eras[-1].last_year)
    stages += [
        Work("draw", draws, draws * sum(draw_costs(job, study, library, spans))),
        Work("score", len(spans) + probed + len(eras), scoring + 0.35 * len(eras)),
        Work("write Zarr", len(spans) + draws, (ZARR_WRITING + draws * DRAW_WRITING) * dyads),
        REPORT,
    ]
    return [work for work in stages if work.tasks]


def worker_bytes(job: Job, study: Study, library: Library) -> int:
    """The most memory that one worker process needs, its imports included."""
    events, states = len(study.events), int(study.panel.groupby("year").size().max())
    fitting = max(
        candidate.kind.price.pair_bytes * (events / (4 if candidate.stage == WINNER else 1)) ** 2
        + events * (candidate.kind.price.row_bytes + 200 * len(library.terms[candidate.features]))
        for candidate in library.candidates.values()
    )
    imputations = job.scoring.imputations or job.imputations
    repeats = max(1 + 0.5 * (imputations - 1), job.scoring.paths * job.scoring.project)
    columns = max(len(terms) for terms in library.terms.values())
    cells = states**2 * repeats * job.scoring.universe
    scoring = cells * (160 * job.imputations + 24 * columns) + 40 * states * events
    inputs = 8 * study.panel.size * imputations + sum(
        32 * len(c.keys) for c in study.dyad_covariates
    )
    return int(450e6 + inputs + max(fitting, scoring))
