"""The arguments and options that several commands share."""

from typing import Annotated, Any

from typer import Argument, Context, Option

from doe_dask.common.messages import InputError, without_credentials
from doe_dask.job import CodeSystem, built_in_jobs

JOB_HELP = f"A TOML file, or one of {', '.join(built_in_jobs())}."
JobName = Annotated[str, Argument(metavar="JOB", help=JOB_HELP)]
RunFolder = Annotated[str, Argument(metavar="RUN", help="A finished run's folder or URL.")]
Scores = Annotated[
    str, Argument(metavar="RUN", help="A finished run's folder or URL, or an archive.")
]
Out = Annotated[str, Option(metavar="RUN", help="The run's folder or URL.")]
OutTable = Annotated[
    str,
    Option(metavar="FILE", help="Ends in .csv, .dta or .parquet; or in .parquet/ for a folder."),
]
Data = Annotated[
    str | None,
    Option(
        metavar="DIR", envvar="DOE_DATA", help="The data folder or URL; else files are downloaded."
    ),
]
Cluster = Annotated[str, Option(metavar="local|slurm|ADDRESS", help="Where the tasks run.")]
Sharing = Annotated[
    str | None, Option(metavar="local|slurm|ADDRESS", help="Share a large table among workers.")
]
Workers = Annotated[
    int | None,
    Option(metavar="N", help="Worker processes; by default one a core, memory allowing."),
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one key of the job.")
]
Replace = Annotated[bool, Option("--replace", help="Discard another job's or version's results.")]
Overwrite = Annotated[bool, Option("--replace", help="Overwrite the file if it exists.")]
Codes = Annotated[
    CodeSystem | None,
    Option(metavar="SYSTEM", help="cow (default), gw, polity, iso3, iso-numeric, vdem or name."),
]
Directed = Annotated[bool, Option("--directed/--undirected", help="Whether A is the initiator.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def job_options(data: str | None, settings: list[str] | None) -> dict[str, Any]:
    from doe_dask.job.loading import parse_overrides

    return {"data": data, "overrides": parse_overrides(settings or [])}


def text_option(metavar: str, meaning: str) -> Any:
    return Option(metavar=metavar, help=meaning)


def refuse_more_tables(context: Context) -> None:
    """For a command that allows extra arguments, as the shell makes of a bare pattern."""
    if context.args:
        raise InputError(
            f"{without_credentials(context.args[0])} is one argument too many. Name one file or "
            "folder, or put a pattern in quotes, as 'rows/*.csv'."
        )
