"""
A deposit: a run's scores in one zip, without the data and the model that may not be passed on.

It is laid out as a run folder with most files left out, so that `open_run` reads it.
"""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from dataclasses import replace as changed
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from doe_dask.common.digest import sha256
from doe_dask.common.messages import InputError
from doe_dask.data.tables import Table, read_table
from doe_dask.data.tables.destination import Outputs, check_ending
from doe_dask.data.tables.locations import display_name, split_choices
from doe_dask.data.tables.table import HALVES
from doe_dask.job.loading import file_slots
from doe_dask.scores import descriptions
from doe_dask.scores.addition import Request
from doe_dask.scores.draw_files import count_draws, packing
from doe_dask.scores.export import export_scores
from doe_dask.scores.matching import read_dyads
from doe_dask.scores.merge import write_merged
from doe_dask.scores.sides import SIMULATED, Sides, mirrored_names, probability_names
from doe_dask.store import layout, undirected
from doe_dask.store.columns import KEY_COLUMNS
from doe_dask.store.draws import DRAWS
from doe_dask.store.layout import TableName
from doe_dask.store.manifest import Manifest, citations
from doe_dask.store.run import FileIndex, Run, describe_file, open_run
from doe_dask.store.strengths import draws_table, strength_notice

# These tell how good the scores are, and have no row for a state or an event.
_SUMMARIES = (TableName.LEADERBOARD, TableName.VALIDITY, TableName.EVALUATION, TableName.FAILURES)
_README = """\
Dispute Outcome Expectations scores {id}, {first} to {last}

{notices}

  codebook.txt      what the columns mean, each input's SHA-256, and whom to cite
  methods.txt       a paragraph for an article
  citations.txt     the references alone
  run.json          the whole job, the inputs and the versions of the software
  requirements.txt  those versions; in a clone of doe-dask: pip install . -c requirements.txt
  scores/directed/  the scores, as a Parquet file a year
  spreads/          sd_* and se_* of the undirected scores
  tables/           the states' names and strengths, and summaries of how well the models predict
  checksums/        the size and SHA-256 of the files that doe-dask reads
{extras}
The capabilities, the disputes and the fitted models are not here: the Correlates of War project
does not allow its data to be passed on.

With doe-dask, give the zip wherever a command takes RUN:

  doe export ARCHIVE.zip --out doe.dta
  doe merge ARCHIVE.zip mydata.dta --undirected --out with_doe.dta
  doe run ARCHIVE.zip     # computes the scores again, and says whether they came out the same

Without it, unzip the archive and read the scores in R:

  doe <- dplyr::collect(arrow::open_dataset("scores/directed"))

An undirected score is the mean of two directed ones of the same year:

{averages}
{pooling}"""
_POOLING = """
To check a pooled standard error, take the coefficient and its plain error from the model fitted to
the study's scores. Refit it on each draw, joined by `row`, computing again whatever is made from
the scores. The pooled error is sqrt(plain error^2 + the refitted coefficients' sample variance).
"""


@dataclass(frozen=True)
class Archived:
    out: str
    scores_id: str
    draws: int
    size: int  # in bytes
    methods: str


def archive_scores(
    run: str | Path | Run,
    out: str | Path,
    *,
    draws: bool = False,
    scores: Literal["csv", "dta"] | None = None,
    years: Iterable[int] | None = None,
    rows: str | Path | pd.DataFrame | None = None,
    replace: bool = False,
    **options: Any,
) -> Archived:
    """
    Pack a run's scores into a zip that may be deposited or sent to a co-author.

    It also holds the job, the inputs' hashes, package versions, a codebook, citations and a
    methods paragraph, but none of the input data and no model. `open_run` reads it.

    Parameters
    ----------
    run : str, Path or Run
        A run folder.
    out : str or Path
        The file to write, ending in .zip.
    draws : bool
        Put the draws in too. With `rows`, those rows' draws also go in as one long file.
    scores : {"csv", "dta"}, optional
        Also put the scores in as one such file, for readers without doe-dask. It is CSV if only
        `years` or `rows` is given.
    years : iterable of int, optional
        Limit that file to these years.
    rows : str, Path or DataFrame, optional
        Give that file the rows of this table, with its keys and none of its other columns.
    replace : bool
        Overwrite `out` if it exists.
    **options
        For that file: those of `add_scores` with `rows`, and else those of `export_scores`.

    Returns
    -------
    Archived
        What was written, with the id of the scores and the methods paragraph.

    Examples
    --------
    >>> archived = doe_dask.archive_scores(run, "deposit.zip")
    >>> doe_dask.open_run("deposit.zip").scores_id == run.scores_id
    True
    """
    run, out = open_run(run), str(out)
    if run.archived:
        raise InputError(
            f"{run.store} is an archive already. Give the run folder that it came from."
        )
    check_ending(out, [".zip"])
    outputs = Outputs([out], replace=replace, sources=[str(rows)] * isinstance(rows, str | Path))
    n_draws, methods = count_draws(run, bool(draws)), descriptions.methods_paragraph(run)
    with outputs, outputs.file(out) as file:
        extras, plain = {f"{DRAWS}/": f"{n_draws} resampled sets of scores"} if n_draws else {}, []
        if scores or options or years is not None or rows is not None:
            table = f"{outputs.scratch_folder()}/scores.{scores or 'csv'}"
            plain = [Path(table), Path(f"{table}.codebook.txt")]
            long = plain[0].with_stem("draws") if n_draws and rows is not None else None
            extras[plain[0].name] = _write_plain(run, table, years, rows, long, options)
            if long:
                extras[long.name] = "the draws of the study's rows, by row and draw"
                plain.append(long)
        with zipfile.ZipFile(file, "w") as zipped:

            def add(path: str, content: bytes) -> None:
                # A ZipInfo has a fixed date, so the same run always gives the same bytes.
                member = zipfile.ZipInfo(f"{run.scores_id}/{path}")
                member.external_attr = 0o644 << 16
                packed = path.endswith(".parquet") or path.startswith(f"{DRAWS}/")  # already
                method = zipfile.ZIP_STORED if packed else zipfile.ZIP_DEFLATED
                zipped.writestr(member, content, method, compresslevel=1)

            for path, text in _documents(run, extras, methods).items():
                add(path, text.encode())
            for written in plain:
                add(written.name, written.read_bytes())
            listed: FileIndex = {}
            for path, content in _results(run, n_draws):
                add(path, content)
                listed[path] = describe_file(content)
            index = json.dumps(listed).encode()
            add(layout.index_path("scores"), index)
            add(layout.MANIFEST, _manifest(run, index).model_dump_json(indent=2).encode())
        size = file.tell()
    return Archived(out, run.scores_id, n_draws, size, methods)


def _write_plain(
    run: Run,
    out: str,
    years: Iterable[int] | None,
    rows: Any,
    long: Path | None,
    options: dict[str, Any],
) -> str:
    """Returns the README's words for the file."""
    if options.get("capabilities") or options.get("relevant") == "flag":
        raise InputError("An archive holds scores, and no Correlates of War data.")
    if rows is None:
        if needless := set(options) - {"directed", "details", "strength", "states", "by_state"}:
            raise InputError(f"{', '.join(sorted(needless))} can only be given with --rows.")
        done = export_scores(run, out, years=years, **options)
        return f"the scores of {done.first_year} to {done.last_year}, with a codebook of their own"
    if years is not None:
        raise InputError("Give --years or --rows, not both.")
    keys = _keys_only(run, read_table(rows), request := Request(**options))
    write_merged(run, keys, out, request, draws_file=long)
    return "the scores of the study's rows, in their order, with a codebook of their own"


def _keys_only(run: Run, table: Table, request: Request) -> Table:
    """The author's other columns may not be hers to pass on."""
    keys = read_dyads(run, table, request.keys, request.codes, by_state=request.by_state).headers
    kept = [key.removesuffix(HALVES[0]).removesuffix(HALVES[1]) for key in keys]
    if isinstance(request.initiator_probability, str):
        kept.append(table.column(request.initiator_probability))
    labels: dict[str, Any] = {
        part: {header: about[header] for header in kept if header in about}
        for part, about in vars(table.labels).items()
        if isinstance(about, dict)
    }
    frame = table.frame[list(dict.fromkeys(kept))]
    return changed(table, frame=frame, labels=changed(table.labels, **labels))


def _results(run: Run, n_draws: int) -> Iterator[tuple[str, bytes]]:
    both = (run.scores_by_year(directed=directed) for directed in (True, False))
    for year, directed, averaged in zip(run.years, *both, strict=True):
        yield layout.scores_path("directed", year), _small_parquet(directed)
        remainder = undirected.remainder(directed, averaged, run.manifest.outcomes)
        yield undirected.remainder_path(year), _small_parquet(remainder)
    yield layout.table_path(TableName.STATES), _small_parquet(run.table(TableName.STATES))
    if run.manifest.outcomes.has_winner:
        yield layout.table_path(TableName.STRENGTHS), _small_parquet(run.strengths())
        if n_draws:
            drawn = [run.strengths(draw)["strength"] for draw in range(1, n_draws + 1)]
            table = draws_table(run.strengths(), drawn)
            yield layout.table_path(TableName.STRENGTH_DRAWS), _small_parquet(table)
    copied = [layout.table_path(name) for name in _SUMMARIES if run.has_table(name)]
    copied += sorted(path for path in run.files if n_draws and path.startswith(DRAWS))
    for path in copied:
        yield path, run.read(path)


def _small_parquet(frame: pd.DataFrame) -> bytes:
    buffer, table = io.BytesIO(), pa.Table.from_pandas(frame, preserve_index=False)
    pq.write_table(table.replace_schema_metadata(), buffer, **packing(frame, small=True))
    return buffer.getvalue()


def _manifest(run: Run, index: bytes) -> Manifest:
    """The job names its files without their folders or hosts."""
    document = run.manifest.model_dump(mode="json", exclude={"against", "stages"})
    for table, key in file_slots(document["job"]):
        table[key] = display_name(table[key]) + split_choices(table[key])[1]
    marks = {"archived": True, "scores_id": run.scores_id, "parts": {"scores": sha256(index)}}
    return Manifest.model_validate(document | marks | {"format_version": layout.FORMAT_VERSION})


def _pin(name: str, version: str) -> str:
    if name == "python" or "." in name:  # a user's classifier goes by its import path
        return f"# {name} {version}"
    if name == "xgboost":
        return (
            f"xgboost=={version}; sys_platform == 'darwin'\n"
            f"xgboost-cpu=={version}; sys_platform != 'darwin'"
        )
    return f"{name}=={version}"


def _documents(run: Run, extras: dict[str, str], methods: str) -> dict[str, str]:
    manifest, sides = run.manifest, Sides(directed=True)
    mirrors = mirrored_names(manifest.outcomes)
    notices = [
        *([layout.SIMULATED_NOTICE] if manifest.simulated else []),
        run.manifest.hold_out_notice,
    ]
    readme = _README.format(
        id=run.scores_id,
        first=run.years[0],
        last=run.years[-1],
        notices="\n".join(notices),
        extras="".join(f"  {name:16}  {what}\n" for name, what in extras.items()),
        averages="\n".join(
            f"  undirected {name} = ({name} of (A, B) + {mirrors[name]} of (B, A)) / 2"
            for name in probability_names(manifest.outcomes)
        ),
        pooling=_POOLING if extras.keys() & {"draws.csv", "draws.dta"} else "",
    )
    columns = [*KEY_COLUMNS, *run.columns, *([SIMULATED] if manifest.simulated else [])]
    labels = {column.name: column.label for column in columns}
    pins = [_pin(name, version) for name, version in manifest.versions.items()]
    scope = [descriptions.pair_order(sides)]
    if manifest.outcomes.has_winner:
        scope.append(f"Of tables/{TableName.STRENGTHS}: {strength_notice(run)}")
    return {
        "README.txt": readme,
        "codebook.txt": descriptions.codebook(run, str(sides), labels, scope),
        "methods.txt": methods,
        "citations.txt": "\n\n".join(citations(manifest.inputs)) + "\n",
        "requirements.txt": "\n".join(pins) + "\n",
    }
