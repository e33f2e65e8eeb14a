"""How well the ensemble predicts, always beside a model that sees only the year."""

from doe_dask.report.blocks import Block, Caution, Section, Stat, Stats
from doe_dask.report.reading import SCHEMES, events_noun, has_scores, model_label, read_parquet
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

_BESIDE = ("super_learner", "year_only", "recent_shares", "capability_ratio")


def _training(run: Run) -> str:
    events = f"{run.table('outcomes.csv')['count'].sum():,} {events_noun(run)}"
    if past_only := run.job.past_only:
        return (
            f"Every {past_only.refit} years a super learner was trained on those of {events} "
            "that had ended by then, to predict outcomes in the years that follow. Years with too "
            "little history have no score."
        )
    return f"A super learner was trained on {events} to predict the outcome for any pair of states."


def _scores(run: Run) -> str:
    if not has_scores(run):
        if run.job.scoring.universe:
            return "This folder holds no scores; “doe run” makes them."
        return "This folder holds no scores, because the job says scoring.universe = false."
    text = f"The DOE scores cover {run.years[0]} to {run.years[-1]}."
    end = read_parquet(run, TableName.OBSERVED, columns=["year"])["year"].max()
    if run.years[-1] > end:
        text += f" Those after {end} are projected from forecasts of capabilities."
    return text


def _nested(run: Run) -> list[Block]:
    """A row of figures for each scheme, so that the most flattering is never shown alone."""
    blocks: list[Block] = []
    for scheme, own in run.table(TableName.EVALUATION).groupby("scheme", sort=False):
        rows = own.set_index("model")
        stats = [
            Stat(
                f"{rows.loc[model, 'prl']:z.3f}",
                model_label(model),
                f"SE {rows.loc[model, 'se']:.3f}",
            )
            for model in _BESIDE
            if model in rows.index
        ]
        blocks.append(Stats(stats, f"PRL out of sample: {SCHEMES[str(scheme)].lower()}"))
    if run.job.past_only:
        caution = "Only the test forward in time resembles past-only scores: others see the future."
        blocks.append(Caution(caution))
    return blocks


def _cross_validated(run: Run) -> list[Block]:
    prl = run.table(TableName.LEADERBOARD).set_index("candidate")["prl"].dropna()
    details = {
        "super_learner_corrected": "PRL, approximate: not a held-out estimate",
        "year_only": "PRL out of fold, from the calendar alone",
        "capability_ratio": "PRL out of fold, from the ratio of CINC scores",
    }
    stats = [
        Stat(f"{prl[model]:z.3f}", model_label(model), detail)
        for model, detail in details.items()
        if model in prl
    ]
    caution = (
        f"On the predictions that chose its weights the super learner's PRL is "
        f"{prl['super_learner']:z.3f}, which is optimistic. The figure above has Tibshirani and "
        "Tibshirani's correction for that. For an out-of-sample figure, run “doe evaluate” into "
        "this folder."
    )
    if run.job.past_only:
        caution += " These are the figures of the last refit, on random folds of its history."
    return [Stats(stats), Caution(caution)]


def section(run: Run) -> Section | None:
    training = _training(run) + " " if run.has_table(TableName.OUTCOMES) else ""
    blocks: list[Block] = [training + _scores(run)]
    if run.has_table(TableName.EVALUATION):
        blocks += _nested(run)
    elif run.has_table(TableName.LEADERBOARD):
        blocks += _cross_validated(run)
    if len(blocks) > 1:
        blocks.append(
            "PRL is the proportional reduction in log loss against a model that knows only how "
            "often each outcome occurs: 0 is no better, 1 is perfect. Where outcomes change with "
            "the era, the year alone can predict them, so only the super learner's margin over "
            "the year-only model is evidence that the other inputs matter."
        )
    return Section("Summary", blocks)
