"""The first screen, for someone who was sent the page: what, from which data, and how good."""

from doe_dask.common.messages import listed
from doe_dask.report.blocks import Block, Caution, Section, Stat, Stats
from doe_dask.report.reading import (
    SCHEMES,
    events_noun,
    has_scores,
    model_label,
    read_parquet,
)
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

_BESIDE = ("super_learner", "year_only", "recent_shares", "capability_ratio")
_HOSTILITY = {2: "a threat of force", 3: "a display of force", 4: "the use of force", 5: "war"}
_READING = (
    "The super learner is a weighted average of several models. Log loss measures how surprised a "
    "model is by what happened, and its proportional reduction (PRL) is counted from a model that "
    "knows only how often each outcome occurs: 0% is no better, and 100% is perfect. Outcomes can "
    "change with the era, so only the super learner's margin over the year alone is evidence that "
    "the other inputs matter."
)


def _definition(run: Run) -> str:
    if run.job.events:
        return (
            "A score on this page is the probability of one outcome, should an event of the kind "
            "studied occur between two states in a given year. The method is that of Carroll and "
            "Kenkel's (2019) Dispute Outcome Expectations (DOE) scores, fitted to other events."
        )
    return (
        "A Dispute Outcome Expectations (DOE) score answers this question: if two states had a "
        "militarized dispute in a given year, how likely is it that the one would win, that the "
        "other would, or that it would end in stalemate? It does not say how likely a dispute is. "
        "The method is Carroll and Kenkel's (2019)."
    )


def _sources(run: Run) -> str:
    if run.manifest.simulated:
        return (
            "The data are simulated. They imitate those of the Correlates of War project, and say "
            "nothing about any real state."
        )
    sources = {source.role: source for source in run.manifest.inputs}
    capabilities = sources["data.capabilities"]
    events = sources["events" if run.job.events else "data.disputes"]
    strength = f"the file {capabilities.name}"
    if "not recognised" not in capabilities.release:
        strength = (
            f"the Correlates of War project's National Material Capabilities "
            f"({capabilities.release})"
        )
    outcomes = f"the file {events.name}"
    if events.release.startswith("GML"):
        outcomes = f"Gibler, Miller and Little's Militarized Interstate Disputes ({events.release})"
    elif not run.job.events and "not recognised" not in events.release:
        owner = "its" if "Correlates" in strength else "the Correlates of War project's"
        outcomes = f"{owner} Militarized Interstate Disputes ({events.release})"
    text = (
        f"Each state's soldiers, military spending, steel, energy, population and urban population "
        f"come from {strength}, and the outcomes from {outcomes}."
    )
    if run.job.covariates:
        columns = [column for table in run.job.covariates.values() for column in table.columns]
        text += f" The models also see {listed(columns)}."
    return text


def _sample(run: Run) -> str:
    years = read_parquet(run, TableName.EVENTS, columns=["year"])["year"]
    first, last, data, noun = years.min(), years.max(), run.job.data, events_noun(run)
    kind = ""
    if not run.job.events:
        kind = (
            " between two states" if data.sample == "bilateral" else " that began one against one"
        )
        if data.min_hostility in _HOSTILITY:
            kind += f" and that reached {_HOSTILITY[data.min_hostility]}"
    text = f"The models learned from {len(years):,} {noun}{kind}, dating from {first} to {last}."
    if not has_scores(run):
        return text
    text += f" The scores cover {run.years[0]} to {run.years[-1]}."
    if run.years[-1] > last:
        text += f" The {noun} end in {last}, so no later score has been tested against an outcome."
    end = read_parquet(run, TableName.OBSERVED, columns=["year"])["year"].max()
    if run.years[-1] > end:
        text += f" Scores after {end} are projected from forecasts of capabilities."
    return text


def _what_the_scores_saw(run: Run) -> Block:
    if not has_scores(run):
        why = "" if run.job.scoring.universe else ", because the job says scoring.universe = false"
        return f"This page holds no scores{why}."
    notice = run.manifest.hold_out_notice
    if past_only := run.job.past_only:
        return (
            f"{notice} The models were refitted every {past_only.refit} years, and "
            "years with too little history have no score."
        )
    if run.job.seen == "other_pairs":
        return notice
    return Caution(
        f"{notice} They can mislead in a model of anything that goes with those "
        "outcomes, such as the use of force or the kind of settlement."
    )


def _nested(run: Run) -> list[Block]:
    """A row of figures for each scheme, so that the most flattering is never shown alone."""
    blocks: list[Block] = []
    for scheme, table in run.table(TableName.EVALUATION).groupby("scheme", sort=False):
        rows = table.set_index("model")
        stats = [
            Stat(
                f"{rows.loc[model, 'prl']:z.1%}",
                model_label(model),
                f"Standard error {rows.loc[model, 'se']:.1%}",
            )
            for model in _BESIDE
            if model in rows.index
        ]
        title = f"Reduction in log loss, out of sample: {SCHEMES[str(scheme)].lower()}"
        blocks.append(Stats(stats, title))
    if run.job.past_only:
        caution = "Only the test forward in time resembles past-only scores: others see the future."
        blocks.append(Caution(caution))
    return [*blocks, _READING]


def _cross_validated(run: Run) -> list[Block]:
    prl = run.table(TableName.LEADERBOARD).set_index("candidate")["prl"].dropna()
    details = {
        "super_learner_corrected": "The model behind the scores",
        "year_only": "A model that sees only the calendar",
        "capability_ratio": "The usual measure of relative power",
    }
    stats = [
        Stat(f"{prl[model]:z.1%}", model_label(model), detail)
        for model, detail in details.items()
        if model in prl
    ]
    text = (
        "The first figure is approximate. On the predictions that chose its weights the super "
        f"learner reached {prl['super_learner']:z.1%}, which is optimistic, and Tibshirani and "
        "Tibshirani's correction was applied. This run has no fully out-of-sample test."
    )
    if run.job.past_only:
        text += " These are the figures of the last refit, cross-validated within its history."
    return [Stats(stats, "Reduction in log loss, cross-validated"), _READING, text]


def _skill(run: Run) -> list[Block]:
    if run.has_table(TableName.EVALUATION):
        return _nested(run)
    return _cross_validated(run) if run.has_table(TableName.LEADERBOARD) else []


def section(run: Run) -> Section | None:
    sample = f" {_sample(run)}" if run.has_table(TableName.EVENTS) else ""
    blocks = [_definition(run), _sources(run) + sample, _what_the_scores_saw(run), *_skill(run)]
    return Section("Summary", blocks)
