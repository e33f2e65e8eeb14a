"""How well the ensemble predicts, always beside a model that sees only the year."""

from doe_dask.report.blocks import Block, Caution, Section, Stat, Stats
from doe_dask.report.reading import SCHEMES, events_noun, has_scores, model_label
from doe_dask.store.run import Run

_BESIDE = ("super_learner", "year_only", "capability_ratio")


def _scope(run: Run) -> str:
    job, parts = run.manifest.job, []
    if run.has_table("outcomes.csv"):
        events = run.table("outcomes.csv")["count"].sum()
        parts.append(
            f"A super learner was trained on {events:,} {events_noun(run)} to predict the outcome "
            "for any pair of states in any year."
        )
    if has_scores(run):
        parts.append(f"Its probabilities, the DOE scores, cover {run.years[0]} to {run.years[-1]}.")
    elif job["scoring"]["universe"]:
        parts.append("This folder holds no scores; “doe run” adds them.")
    else:
        parts.append("This folder holds no scores, because the job says scoring.universe = false.")
    if job["past_only"] and has_scores(run):
        parts.append(
            f"Each year is scored by a model trained only on {events_noun(run)} that had ended "
            f"before it, refitted every {job['past_only']['refit']} years. Years with too little "
            "history have no score."
        )
    parts.append(
        "PRL is the proportional reduction in log loss against a null model that knows only how "
        "often each outcome occurs: 0 is no better, 1 is perfect."
    )
    return " ".join(parts)


def _nested(run: Run) -> list[Block]:
    """A row of figures for each scheme, so that the most flattering is never shown alone."""
    blocks: list[Block] = []
    for scheme, own in run.table("evaluation.csv").groupby("scheme", sort=False):
        rows = own.set_index("model")
        stats = [
            Stat(
                f"{rows.loc[model, 'prl']:z.3f}",
                model_label(model),
                f"{SCHEMES[str(scheme)]}: PRL out of sample, SE {rows.loc[model, 'se']:.3f}",
            )
            for model in _BESIDE
            if model in rows.index
        ]
        blocks.append(Stats(stats))
    return blocks


def _cross_validated(run: Run) -> list[Block]:
    prl = run.table("leaderboard.csv").set_index("candidate")["prl"].dropna()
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
    if run.manifest.job["past_only"]:
        caution += " These are the figures of the last refit, on random folds of its history."
    return [Stats(stats), Caution(caution)]


def section(run: Run) -> Section | None:
    blocks: list[Block] = [_scope(run)]
    if run.has_table("evaluation.csv"):
        blocks += _nested(run)
    elif run.has_table("leaderboard.csv"):
        blocks += _cross_validated(run)
    if len(blocks) > 1:
        blocks.append(
            "Where outcomes change with the era, the year alone can predict them. Only the super "
            "learner's margin over the year-only model is evidence that the other inputs matter."
        )
    return Section("Summary", blocks)
