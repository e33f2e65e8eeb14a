"""
Estimates of CPU seconds and memory, for ordering tasks, the time left and `doe check`.

Each is a count of work times a price. `python -m benchmarks.estimates` checks the prices.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from math import isnan, prod
from statistics import fmean

from doe_dask.common.messages import Work
from doe_dask.data.study import COMPONENTS, Study
from doe_dask.ensemble.candidates import Candidate, Library, baselines_of
from doe_dask.ensemble.eras import Era, Span, last_data_year, plan_eras, plan_spans
from doe_dask.ensemble.folds import event_dyads
from doe_dask.ensemble.questions import WINNER
from doe_dask.ensemble.resampling import MOST_FOLDS
from doe_dask.forecast.combination import refit_years
from doe_dask.forecast.history import History, build_history
from doe_dask.job.schema import Job
from doe_dask.validation.score_checks import WHAT_IFS

TASK_OVERHEAD = 0.002  # to name, send and store one
REPORT = Work("report", 1, 2)
DIAGNOSTIC_DRAWS = 9
ZARR_WRITING, DRAW_WRITING = 4.5e-7, 6e-8  # for each dyad-year
_ROWS, _FEATURES = 1400, 13  # at which the learners' prices hold
_FIT, _FIT_ROW = 5e-4, 1e-7  # what any learner's fit costs, and each of its rows
_WHO_WINS = 0.22  # of the cost of all outcomes, since few disputes are decided
_CALL = 7e-5  # what it costs a learner to predict anything at all
_PAIR_COLUMN = 8e-8  # to look a dyadic covariate up


def _counts(candidate: Candidate) -> list[int]:
    """How many trees or nets it may have."""
    name = candidate.kind.price.count
    return candidate.setting(name) if name else [1]


def fit_cost(
    candidate: Candidate, rows: float, features: int, inner_folds: int, *, grouped: bool
) -> float:
    """To tune it and fit it. Folds that are `grouped` by dyad cannot be replaced by a bag."""
    price, counts = candidate.kind.price, _counts(candidate)
    width, share = max(features, 1) / _FEATURES, _WHO_WINS if candidate.stage == WINNER else 1

    def one(size: float) -> float:
        by_row = price.fit * (share * size / _ROWS) ** price.growth * width**price.widening
        return share * price.setup * width**0.6 + by_row

    cost = _FIT + _FIT_ROW * rows + fmean(counts) * one(rows)
    if prod(map(len, candidate.grid.values())) == 1:
        return cost
    fits = prod(len(values) for name, values in candidate.grid.items() if name not in price.shared)
    if candidate.setting("out_of_bag")[0] is True and not grouped:
        return cost + fits * max(counts) * one(rows)
    return cost + fits * max(counts) * inner_folds * one(rows - rows / inner_folds)


def plan_cost(
    job: Job, library: Library, candidates: Sequence[Candidate], rows: int, folds: int
) -> float:
    """To fit each candidate in each fold, and then on all the rows."""
    grouped = job.scoring.hold_out == "dyad"
    return sum(
        times * fit_cost(c, size, len(library.terms[c.features]), job.inner_folds, grouped=grouped)
        for c in candidates
        for times, size in ((folds, rows - rows / folds), (1, rows))
    )


def imputation_cost(imputer: str, values: int, gaps: int, dyad_columns: int) -> float:
    cost = 1e-6 * values + 2.3e-6 * gaps
    return 0.01 + cost * (1 if imputer == "state-space" else 0.6) + 0.42 * dyad_columns


def _study_imputation_cost(job: Job, study: Study) -> float:
    values = len(study.panel) * (len(COMPONENTS) + 1 + len(study.country_covariates))
    gaps = int(study.panel.isna().to_numpy().sum())
    return imputation_cost(job.imputer, values, gaps, len(study.dyad_covariates))


def _share_with_weight(library: Library) -> float:
    """Of the candidates' cost. Only those with weight are scored, and of many, few have any."""
    return min(1, 1.1 / len(library.candidates) ** 0.5)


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
        microseconds += cell * fmean(_counts(candidate))
    return 1e-6 * microseconds * _share_with_weight(library)


def _share_held_out(job: Job, study: Study) -> float:
    """Of the pairs. They have events, so they are scored again as rows, and hidden from those."""
    pairs = len(set(event_dyads(study.events).tolist())) * (job.seen == "other_pairs")
    return min(2 * pairs / study.panel["year"].value_counts().max() ** 2, 1)


def _cells_by_year(job: Job, study: Study) -> dict[int, int]:
    """A pair has one for each imputation if either state has a gap, and otherwise just one."""
    years = study.panel.notna().all(axis=1).groupby(study.panel["year"])
    complete, every = years.sum() ** 2, years.size() ** 2
    cells = complete + (every - complete) * (job.scoring.imputations or job.imputations)
    return dict(zip(cells.index, cells, strict=True))


def scoring_costs(job: Job, study: Study, library: Library, spans: Sequence[Span]) -> list[float]:
    """To score each span, with its spread, distances and standard errors, and write its files."""
    cells, held_out = _cells_by_year(job, study), _share_held_out(job, study)
    by_ensemble = 4e-8 + _cell_cost(library, study) + held_out * _cell_cost(library, None)
    by_cell = job.imputations * by_ensemble + _PAIR_COLUMN * len(study.dyad_covariates)
    calls = job.imputations * len(library.candidates) * _share_with_weight(library)
    by_year = 2e-3 + 4e-5 * job.scoring.draws + _CALL * calls

    def cost(span: Span) -> float:
        count = sum(cells.get(year, 0) for year in span.years) or span.dyads * job.scoring.paths
        distance = (1e-10 + 1.7e-9 * held_out) * len(span.era.training)
        by_dyad = 1.5e-7 + distance + 2.2e-8 * job.scoring.draws
        return 0.015 + by_cell * count + by_dyad * span.dyads + by_year * len(span.years)

    return [cost(span) for span in spans]


def is_quick_to_score(library: Library, study: Study) -> bool:
    """Whether a draw's log odds are better predicted again than kept on the disk."""
    return _cell_cost(library, study) < 1e-7


def spans_of(job: Job, study: Study, library: Library, era: Era) -> list[Span]:
    return plan_spans(job, study, era, is_quick=is_quick_to_score(library, study))


def draw_cost(job: Job, study: Study, library: Library, spans: Sequence[Span]) -> float:
    """To impute, refit and predict for one draw."""
    candidates, folds = list(library.candidates.values()), min(job.folds, MOST_FOLDS)
    rows = {span.era.name: len(span.era.training) for span in spans}.values()
    fitting = sum(0.003 + 1.5e-5 * n + plan_cost(job, library, candidates, n, folds) for n in rows)
    by_cell = _cell_cost(library, study) + _share_held_out(job, study) * _cell_cost(library, None)
    by_dyad = 3e-8 + by_cell + _PAIR_COLUMN * len(study.dyad_covariates)
    scoring = sum(by_dyad * span.dyads + 1.5e-4 * len(span.years) for span in spans)
    return _study_imputation_cost(job, study) + fitting + scoring


def checking_cost(job: Job, library: Library, events: int, what_ifs: int) -> float:
    weighing = 12 * what_ifs * (job.imputations + min(job.scoring.draws, 20))  # six inputs, twice
    rows = (2 * events + 2 * what_ifs) * job.imputations + weighing
    return 0.05 + rows * (2e-8 + 1.5 * _cell_cost(library, None))


def refit_cost(history: History) -> float:
    return len(history.ccode) / 150


def forecasting_work(history: History, years: Collection[int]) -> Work:
    return Work("forecast", len(years), sum(refit_cost(history.until(year)) for year in years))


def imputing_work(job: Job, studies: Sequence[Study], count: int) -> Work:
    seconds = count * sum(_study_imputation_cost(job, study) for study in studies)
    return Work("impute", count * len(studies), seconds)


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
    imputed = job.imputations + (job.scoring.imputations or job.imputations)
    rows, dyads = [len(era.training) for era in eras], sum(span.dyads for span in spans)
    baselines = (list(baselines_of(m).values()) for m in range(job.imputations))
    diagnostic = imputing_work(job, [replace(study, dyad_covariates=())], DIAGNOSTIC_DRAWS)
    stages = [
        together([imputing_work(job, [study], imputed), diagnostic]),
        together([fitting_work("fit", job, library, rows, some) for some in baselines]),
    ]
    if eras[-1].last_year > (end := last_data_year(study)):
        history = build_history(study)
        stages.append(forecasting_work(history, refit_years(history, end)))
    draws *= bool(spans)
    checking = len(eras) * checking_cost(job, library, rows[-1] // len(eras), WHAT_IFS // len(eras))
    scoring = sum(scoring_costs(job, study, library, spans)) + checking
    probed = len(eras) + (eras[-1].first_year <= end < eras[-1].last_year)
    stages += [
        Work("draw", draws, draws * draw_cost(job, study, library, spans)),
        Work("score", len(spans) + probed + len(eras), scoring),
        Work("write Zarr", len(spans) + draws, (ZARR_WRITING + draws * DRAW_WRITING) * dyads),
        REPORT,
    ]
    return [work for work in stages if work.tasks]


def client_cost(events: int, dyads: int) -> float:
    """To start with two workers, read the data, and weigh and tabulate between the stages."""
    return 4.8 + 1e-4 * events + 8e-7 * dyads


def worker_bytes(job: Job, study: Study, library: Library) -> int:
    """The most memory that one worker process needs, its imports included."""
    events, states = len(study.events), study.panel.groupby("year").size()
    fitting = events * max(
        candidate.kind.price.row_bytes + 200 * len(library.terms[candidate.features])
        for candidate in library.candidates.values()
    )
    imputing = 100 * (states**2).sum() * bool(study.dyad_covariates)
    projected = states.iloc[-1] ** 2 * job.scoring.paths * job.scoring.project
    cells = max(projected, *_cells_by_year(job, study).values()) * job.scoring.universe
    columns = max(len(terms) for terms in library.terms.values())
    scoring = cells * (110 * job.imputations + 24 * columns) + 32 * states.max() * events
    inputs = 8 * study.panel.size * (job.scoring.imputations or job.imputations)
    inputs += sum(32 * len(column.keys) for column in study.dyad_covariates)
    return int(460e6 + inputs + max(imputing, fitting, scoring))
