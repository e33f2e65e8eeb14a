"""What is said of a run's scores wherever they go: how they were made and what the columns mean."""

import textwrap
from collections.abc import Iterable, Sequence

from doe_dask.data.study import Source
from doe_dask.job.schema import Job
from doe_dask.scores.sides import Sides
from doe_dask.store.layout import SIMULATED_NOTICE, TableName
from doe_dask.store.manifest import citations
from doe_dask.store.run import Run

_WIDTH = 100
_IMPUTERS = {
    "state-space": "a state-space model of each state's own series",
    "bootstrap-em": "the bootstrap EM algorithm",
}


def hold_out_notice(run: Run) -> str:
    """One sentence on whether a pair's scores know the outcomes of its own events."""
    if run.job.seen == "past":
        return "Past only: each year's scores come from events that had ended before that year."
    if run.job.seen == "other_pairs":
        return "Held out: each pair's scores come from models that saw none of that pair's events."
    return (
        "NOT held out: the models saw each pair's own events, so its scores partly contain "
        "their outcomes."
    )


def short_description(run: Run, sides: Sides) -> str:
    """For labels, which Stata cuts at 80 letters, so that what matters most comes first."""
    leaks = run.job.seen == "all"
    kind = "directed" if sides.directed else "undirected"
    kind += f", P(A initiates) = {sides.initiator}" if sides.weighted else ""
    return f"{run.scores_id}; {'not held out; ' if leaks else ''}{kind}"


def wrapped(paragraphs: Iterable[str], indent: str = "") -> list[str]:
    options = {"break_long_words": False, "break_on_hyphens": False}
    wrapper = textwrap.TextWrapper(_WIDTH, indent, 2 * indent, **options)  # type: ignore[arg-type]
    return [wrapper.fill(paragraph) for paragraph in paragraphs]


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
    sides: Sides,
    labels: dict[str, str],
    scope: Iterable[str],
    other_sources: Sequence[Source] = (),
) -> str:
    """The text that goes with a file of scores. `scope` holds sentences on that file."""
    job, manifest, width = run.job, run.manifest, max(map(len, labels))
    sources = [*manifest.inputs, *other_sources]
    method = (
        f"{job.imputations} imputations ({job.imputer}), {job.folds} folds, {job.inner_folds} "
        f"inner folds, {job.scoring.draws} draws. The run's run.json has the whole job."
    )
    lines = [
        *([SIMULATED_NOTICE, ""] if manifest.simulated else []),
        f"Dispute Outcome Expectations scores, {sides}.",
        f"Id of these scores: {run.scores_id}",
        *wrapped([hold_out_notice(run), *scope]),
        "",
        "Columns (flags are 1 for yes and 0 for no)",
        *(f"  {name:{width}}  {label}" for name, label in labels.items()),
        "",
        f"Made by doe-dask {manifest.versions['doe-dask']} with seed {job.seed} from",
        *(f"  {source.name}  SHA-256 {source.sha256}" for source in sources),
        *(["  a simulated world"] if manifest.simulated else []),
        *wrapped([method, f"Candidates: {', '.join(job.candidates)}.", *_dropped(run)]),
        *([] if job.past_only else ["The models were trained on earlier and later events alike."]),
        "",
        "Please cite",
        *wrapped(citations(sources), "  "),
    ]
    return "\n".join(lines) + "\n"


def _dropped(run: Run) -> list[str]:
    """A sentence for each candidate that could not fit the data."""
    if not run.has_table(TableName.FAILURES):
        return []
    return [
        f"The candidate {name} was dropped wherever it could not fit the data, as happened in "
        f"{failures['fits'].sum():,} fit(s) ({failures['error'].iloc[0]})."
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
        f"{', '.join(spec.columns)} ({names[f'covariates.{key}']})"
        for key, spec in job.covariates.items()
    ]
    times = "once" if job.imputations == 1 else f"{job.imputations} times"
    at_most = "up to " if job.past_only else ""
    sentences = [
        *([SIMULATED_NOTICE] if manifest.simulated else []),
        "We use Dispute Outcome Expectations scores (Carroll and Kenkel 2019), which give the "
        "probability of each outcome of a hypothetical dispute between two states in each year "
        f"from {run.years[0]} to {run.years[-1]}.",
        f"We computed them with doe-dask {manifest.versions['doe-dask']} (seed {job.seed}, id "
        f"{run.scores_id}) from {at_most}{events:,} {sample}{period} "
        f"({names['events' if job.events else 'data.disputes']}) and the states' material "
        f"capabilities ({names['data.capabilities']}).",
        *([f"The covariates were {'; '.join(covariates)}."] if covariates else []),
        f"Missing values were imputed {times} by {_IMPUTERS[job.imputer]}.",
        _ensemble(run),
        *_dropped(run),
        _training(run),
    ]
    if draws := job.scoring.draws:
        sentences.append(f"Standard errors come from {draws} refits on resamples of whole dyads.")
    return wrapped([" ".join(sentences)])[0] + "\n"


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
    staged = any(candidate.stage in ("decided", "winner") for candidate in job.candidates.values())
    model = (
        "the product of two super learners, one for whether a dispute is decided and one for who "
        "wins it if so. Each is"
        if staged and run.manifest.outcomes.has_winner
        else "those of a super learner, which is"
    )
    return (
        f"The scores are {model} an average of candidate models, weighted to minimise the log "
        f"loss in {job.folds}-fold cross-validation."
    )


def _training(run: Run) -> str:
    if run.job.past_only:
        return (
            f"The models were refitted every {run.job.past_only.refit} year(s), and each year was "
            "scored from events that had ended before it."
        )
    if run.job.seen == "other_pairs":
        return (
            "The scores are held out: each pair of states was scored by models fitted without "
            "that pair's events, on other pairs' earlier and later events."
        )
    return (
        "The scores are not held out: the models were fitted to all events, including those of "
        "the pair being scored."
    )
