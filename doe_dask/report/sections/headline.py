"""The first screen, for someone who was sent the page: what, from which data, and how good."""

from dataclasses import replace

import pandas as pd

from doe_dask.report.blocks import Block, Caution, Finding, Section, Stat, Stats
from doe_dask.report.reading import events_noun, has_scores, models_events, read_parquet
from doe_dask.report.skill import CINC_AND_YEAR, TESTS, cross_validation, evaluated, judge
from doe_dask.scores.names import model_names, variable_name
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run
from doe_dask.validation.verdicts import model_warnings, skill_warnings, verdicts

_HOSTILITY = {2: "a threat of force", 3: "a display of force", 4: "the use of force", 5: "war"}
_READING = (
    "Log loss measures a model's surprise at what happened. Its reduction is counted from the null "
    "model, which knows only how often each outcome occurs; 100% is perfect. The scores come from "
    "a super learner, a weighted average of models. CINC is a state's mean share of the world's "
    "six capabilities, and the capability ratio is the initiator's share of the pair's CINC."
)


def _definition(run: Run) -> str:
    if run.job.events:
        return (
            "A score on this page is the probability of one outcome, should an event of the kind "
            "studied occur between two states in a given year. The idea is that of Carroll and "
            "Kenkel's (2019) Dispute Outcome Expectations (DOE) scores, applied to other events."
        )
    return (
        "A Dispute Outcome Expectations (DOE) score answers this question: if two states had a "
        "militarized dispute in a given year, how likely is it that the one would win, that the "
        "other would, or that it would end in stalemate? It does not say how likely a dispute is. "
        "The idea is Carroll and Kenkel's (2019), but these are not their published scores."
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
        named = (variable_name(column, run.job) for column in columns)
        text += f" The models also see: {'; '.join(named)}."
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


def _figures(run: Run, rows: pd.DataFrame, scheme: str) -> Stats:
    names = model_names(run.job) | {
        "super_learner": "DOE scores",
        CINC_AND_YEAR: "CINC and the year",
        "capability_ratio": "CINC alone, as a ratio",
    }
    beside = ("super_learner", CINC_AND_YEAR, "year_only", "recent_shares", "capability_ratio")
    stats = [
        Stat(f"{rows['prl'][model]:z.1%}", names[model], f"Standard error {rows['se'][model]:.1%}")
        for model in beside
        if model in rows.index
    ]
    return Stats(stats, f"Reduction in log loss, {TESTS[scheme]}")


def _nested(run: Run) -> tuple[dict[str, pd.DataFrame], str]:
    tests = evaluated(run)
    text = "No figure here comes from a model that saw the outcomes that it predicts."
    if run.job.past_only and "forward" not in tests:
        text += " But these models saw the future, as past-only scores do not: that is optimistic."
    return {scheme: tests[scheme] for scheme in tests if scheme != "random"} or tests, text


def _cross_validated(run: Run) -> tuple[dict[str, pd.DataFrame], str]:
    prl = run.table(TableName.LEADERBOARD).set_index("candidate")["prl"]["super_learner"]
    text = (
        "Every model is tested on folds that it was not fitted to. The DOE scores' weights were "
        f"chosen on those folds, where they reached {prl:z.1%}, which is optimistic. Their figure "
        "and gains have Tibshirani and Tibshirani's correction, which is approximate; the command "
        "'doe evaluate' gives a full test"
    )
    text += "." if run.job.events else ", and can set them against CINC on wider disputes and wars."
    if run.job.past_only:
        loss = run.table(TableName.WEIGHTS).pivot_table("cv_loss", "era", "candidate")
        least = (1 - loss["super_learner_corrected"] / loss["null_model"]).min()
        text += f" The weakest refit cuts the log loss by {least:z.1%}."
    return {"dyad" if run.job.scoring.hold_out == "dyad" else "random": cross_validation(run)}, text


def summary_skill(run: Run) -> tuple[Finding, list[Block]]:
    """Whether the scores beat the year and CINC, and the figures behind that."""
    is_nested = run.has_table(TableName.EVALUATION)
    if not (is_nested or run.has_table(TableName.LEADERBOARD)):
        return Finding("This folder holds no test of its models against the year alone."), []
    tests, text = _nested(run) if is_nested else _cross_validated(run)
    finding, gains = judge(run, tests)
    if run.job.past_only and not is_nested:
        last = "That is the last refit's, and not a test forward in time."
        finding = replace(finding, text=f"{finding.text} {last}")
    first = next(iter(tests))
    return finding, [_figures(run, tests[first], first), gains, _READING, text + _chosen_on(run)]


def _chosen_on(run: Run) -> str:
    said = (
        " The built-in candidates were designed on the Correlates of War's disputes, so the DOE "
        "scores' figure is still somewhat optimistic."
    )
    return "" if run.manifest.simulated or run.job.events else said


def _cautions(run: Run) -> list[Block]:
    said = skill_warnings(run)
    failed = [verdict.claim for verdict in verdicts(run) if verdict.passed is False]
    if failed or model_warnings(run):
        checks = f" Failed checks: {'. '.join(failed)}." if failed else ""
        said.append(f"Read the section Validity before you use these scores.{checks}")
    return list(map(Caution, said))


def section(run: Run) -> Section | None:
    if not models_events(run):
        return None
    finding, skill = summary_skill(run)
    sample = f" {_sample(run)}" if run.has_table(TableName.EVENTS) else ""
    about = [_definition(run), _sources(run) + sample, _what_the_scores_saw(run)]
    return Section("Summary", [finding, *_cautions(run), *about, *skill])
