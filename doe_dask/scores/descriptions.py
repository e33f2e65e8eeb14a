"""What is said of a run's scores wherever they go: how they were made and what the columns mean."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from doe_dask.common.messages import counted, listed
from doe_dask.job.schema import Candidates, Job
from doe_dask.scores.draw_files import DrawFiles
from doe_dask.scores.names import model_names, shape_in_words, variable_name, with_code
from doe_dask.scores.relevance import Relevance
from doe_dask.scores.sides import Sides, Wanted
from doe_dask.store.columns import shown_classes
from doe_dask.store.layout import SIMULATED_NOTICE, TableName
from doe_dask.store.manifest import citations
from doe_dask.store.run import Run
from doe_dask.store.strengths import strength_notice

_IMPUTERS = {
    "state-space": "a state-space model of each state's own series",
    "bootstrap-em": "the bootstrap EM algorithm",
}
_LISTS = {
    "columns": "the values of {}",
    "shares": "each state's share of the world's total of {}",
    "log_shares": "the logarithm of each state's share of the world's total of {}",
    "differences": "the difference between the two states in {}",
    "ratios": "the ratio between the two states in {}",
}
_SWITCHES = {
    "capability_ratio": "the logarithm of the initiator's share of the two states' CINC scores",
    "trend": "a curved trend over time that may break in 1945",
    "year": "the year",
    "year_interactions": "each other input times the year",
}
_STAGES = {"decided": " for whether a dispute is decided", "winner": " for who wins it"}
_STRENGTH_HAS_SEEN = "A strength is not held out: it draws on models that saw its state's disputes."


@dataclass(frozen=True)
class Written:
    """What an export and a merge both report."""

    out: str
    codebook: str
    scores_id: str
    hold_out: str  # a sentence on whether the scores are held out
    sides: str
    simulated: bool
    relevance: str  # its definition, if it was asked for
    remarks: list[str]  # that, and how well strengths sum the scores up
    draws: list[str]
    projected_rows: int

    @staticmethod
    def facts(
        run: Run, wanted: Wanted, sides: Sides, files: DrawFiles, relevance: Relevance | None
    ) -> dict[str, Any]:
        """The fields that do not depend on the rows."""
        remarks = [str(relevance)] if relevance else []
        seen = [run.manifest.hold_out_notice]
        if run.job.seen == "other_pairs" and (wanted.strength or wanted.by_state):
            seen = [_STRENGTH_HAS_SEEN] if wanted.by_state else [*seen, _STRENGTH_HAS_SEEN]
        return {
            "out": files.out,
            "codebook": files.codebook,
            "scores_id": run.scores_id,
            "hold_out": " ".join(seen),
            "sides": "as each state's strength" if wanted.by_state else str(sides),
            "simulated": run.manifest.simulated,
            "relevance": str(relevance or ""),
            "remarks": remarks
            + ([strength_notice(run)] if wanted.strength or wanted.by_state else []),
            "draws": list(files.paths.values()),
        }


def short_description(run: Run, sides: Sides | None) -> str:
    """For labels, which Stata cuts at 80 letters, so that what matters most comes first."""
    parts = [run.scores_id, *["not held out"] * (run.job.seen == "all")]
    if sides:
        weight = f", P(A initiates) = {sides.initiator}" if sides.weighted else ""
        parts.append("directed" if sides.directed else f"undirected{weight}")
    return "; ".join(parts)


def wrap(text: str, indent: str = "") -> str:
    indents = {"initial_indent": indent, "subsequent_indent": 2 * indent}
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False, **indents)  # type: ignore[arg-type]


def pair_order(sides: Sides) -> str:
    """What the two orders of a pair are, in a file that lists both."""
    if sides.directed:
        return "The row (A, B) is a dispute that A initiates; (B, A) is another dispute."
    if sides.weighted:
        return (
            "Both orders of each pair are listed. In every row the probability belongs to the "
            "state in ccode_a, so (B, A) is not the mirror image of (A, B)."
        )
    return "Both orders of each pair are listed, one the mirror image of the other."


def codebook(
    run: Run,
    sides: str,
    labels: dict[str, str],
    scope: Iterable[str],
    relevance: Relevance | None = None,
    hold_out: str = "",
) -> str:
    """The text that goes with a file of scores. `scope` holds sentences on that file."""
    job, manifest, width = run.job, run.manifest, max(map(len, labels), default=0)
    sources = [*manifest.inputs, *(relevance.sources if relevance else [])]
    method = (
        f"{counted(job.imputations, 'imputation')} ({job.imputer}), {job.folds} folds, "
        f"{job.inner_folds} inner folds, {job.scoring.draws} draws. The run's run.json has the "
        "whole job."
    )
    lines = [
        *([SIMULATED_NOTICE, ""] if manifest.simulated else []),
        f"Dispute Outcome Expectations scores, {sides}.",
        f"Id of these scores: {run.scores_id}",
        *map(wrap, [hold_out or manifest.hold_out_notice, *scope]),
        "",
        "Columns (flags are 1 for yes and 0 for no)",
        *(f"  {name:{width}}  {label}" for name, label in labels.items()),
        "",
        f"Made by doe-dask {manifest.versions['doe-dask']} with seed {job.seed} from",
        *(f"  {source.name}  SHA-256 {source.sha256}" for source in sources),
        *(["  a simulated world"] if manifest.simulated else []),
        *map(wrap, [*_own_outcome(run), _ensemble(run), *_dropped(run), method]),
        *([] if job.past_only else ["The models were trained on earlier and later events alike."]),
        "",
        "Please cite",
        *(wrap(work, "  ") for work in citations(sources)),
    ]
    return "\n".join(lines) + "\n"


def _own_outcome(run: Run) -> list[str]:
    if not (events := run.job.events):
        return []
    classes = ", ".join(shown_classes(run.manifest.outcomes))
    return [
        "The models were not fitted to the Correlates of War's disputes, but to events of the "
        f"authors' choosing, whose outcome is '{events.outcome}' ({classes})."
    ]


def _dropped(run: Run) -> list[str]:
    """A sentence for each candidate that could not fit the data."""
    if not run.has_table(TableName.FAILURES):
        return []
    return [
        f"The candidate {name} was dropped wherever it could not be fitted, as happened in "
        f"{counted(failures['fits'].sum(), 'fit')} ({failures['error'].iloc[0]})."
        for name, failures in run.table(TableName.FAILURES).groupby("candidate", sort=False)
    ]


def methods_paragraph(run: Run) -> str:
    """For an article. Every number and choice in it is read from the run."""
    job, manifest = run.job, run.manifest
    names = {source.role: source.release or source.name for source in manifest.inputs}
    events = run.table(TableName.OUTCOMES)["count"].sum()
    sample = "events" if job.events else _disputes(job)
    period = ", from the years {} to {}".format(*job.data.years) if job.data.years else ""
    covariates = [
        ", ".join(with_code(variable_name(name, job), name) for name in spec.columns)
        + f", from {names[f'covariates.{key}']}"
        for key, spec in job.covariates.items()
    ]
    times = "once" if job.imputations == 1 else f"{job.imputations} times"
    at_most = "up to " if job.past_only else ""
    sentences = [
        *([SIMULATED_NOTICE] if manifest.simulated else []),
        "We use Dispute Outcome Expectations scores (Carroll and Kenkel 2019), which give the "
        f"probability of each outcome of a hypothetical {'event' if job.events else 'dispute'} "
        f"between two states in each year from {run.years[0]} to {run.years[-1]}.",
        f"We computed them with doe-dask {manifest.versions['doe-dask']} (seed {job.seed}, id "
        f"{run.scores_id}) from {at_most}{events:,} {sample}{period} "
        f"({names['events' if job.events else 'data.disputes']}) and the states' material "
        f"capabilities ({names['data.capabilities']}).",
        *_own_outcome(run),
        *([f"The covariates were {'; '.join(covariates)}."] if covariates else []),
        f"Missing values were imputed {times} by {_IMPUTERS[job.imputer]}.",
        _ensemble(run),
        *_in_words(run),
        *_dropped(run),
        _training(run),
    ]
    if draws := job.scoring.draws:
        sentences.append(f"Standard errors come from {draws} refits on resamples of whole dyads.")
    return wrap(" ".join(sentences)) + "\n"


def _disputes(job: Job) -> str:
    sides = "were" if job.data.sample == "bilateral" else "began"
    level = job.data.min_hostility
    hostile = f", reached at least level {level} of hostility" if level > 1 else ""
    return (
        f"militarized interstate disputes that {sides} between two states{hostile} and ended in a "
        "victory, a yield or a stalemate"
    )


def _ensemble(run: Run) -> str:
    job = run.job
    stages, plain = dict[str, list[str]](), model_names(job)
    for group, declared in job.candidates.items():
        named = [with_code(plain[name], name) for name in declared.expanded(group)]
        stages.setdefault(_STAGES.get(declared.stage, ""), []).extend(named)
    model = "those of a super learner, which is"
    if any(stages):
        model = (
            "the product of two super learners, one for whether a dispute is decided and one for "
            "who wins it if so. Each is"
        )
    fitted = [
        f"The candidates{stage or ' for both' * any(stages)} were: {'; '.join(names)}."
        for stage, names in stages.items()
    ]
    return (
        f"The scores are {model} an average of candidate models, weighted to minimise the log "
        f"loss in {job.folds}-fold cross-validation. {' '.join(fitted)}"
    )


def algorithm_in_words(declared: Candidates) -> str:
    from doe_dask.learners.registry import learner_class  # scikit-learn is slow to import

    if "." in declared.algorithm:
        return f"The classifier {declared.algorithm}."
    return f"{learner_class(declared.algorithm).summary[:-1]}{shape_in_words(declared)}."


def features_in_words(name: str, job: Job) -> str:
    from doe_dask.features.terms import BUILT_IN  # it imports scikit-learn too

    declared = {**BUILT_IN, **job.features}[name]
    covariates = [column for table in job.covariates.values() for column in table.columns]
    groups = {"capabilities": ["the six capabilities"], "covariates": covariates, "cinc": ["CINC"]}
    parts = []
    for key, wording in _LISTS.items():
        variables = [
            word for given in getattr(declared, key) for word in groups.get(given, [given])
        ]
        if variables:
            parts.append(wording.format(listed(variables)))
    parts += [wording for key, wording in _SWITCHES.items() if getattr(declared, key)]
    text = "; ".join(parts) or "no input at all"
    if len(set(declared.sides)) == 1:
        side = "initiator" if "a" in declared.sides else "target"
        text += f". A state's own values enter for the {side} alone"
    return f"{text[0].upper()}{text[1:]}."


def _in_words(run: Run) -> Iterator[str]:
    """What the candidates are, and what follows from that."""
    job, alike = run.job, dict[tuple[str, str], list[str]]()
    for name, candidate in job.candidates.items():
        what, *inputs = (
            f"{text[:1].lower()}{text[1:]}".rstrip(".").replace("; ", ", and ")
            for text in (
                algorithm_in_words(candidate),
                *(features_in_words(features, job) for features in candidate.features),
            )
        )
        alike.setdefault((what, ", or else ".join(inputs)), []).append(name)
    for (what, given), names in alike.items():
        yield f"In {listed(names)}, the model is {what}, given {given}."
    board = run.table(TableName.LEADERBOARD) if run.has_table(TableName.LEADERBOARD) else {}
    if "weight_winner" in board:
        entrants = board[(board["role"] == "candidate") & (board["stage"] != "decided")]
        if entrants["monotone"].astype(bool).all():
            yield "More of a capability never lowers a state's chance of winning a decided dispute."
    if run.manifest.outcomes.has_winner:
        yield f"Each state also gets one strength a year. {strength_notice(run)}"


def _training(run: Run) -> str:
    if run.job.past_only:
        return (
            f"The models were refitted every {counted(run.job.past_only.refit, 'year')}, and each "
            "year was scored from events that had ended before it."
        )
    if run.job.seen == "other_pairs":
        return (
            "The scores are held out: each pair of states was scored by models fitted without "
            "that pair's events, on other pairs' earlier and later events."
        ) + run.manifest.shared_year_curve * (
            " The one exception is a smooth curve of the year, which all pairs share and which was "
            "fitted to all the events."
        )
    return (
        "The scores are not held out: the models were fitted to all events, including those of "
        "the pair being scored."
    )
