"""The commands for Kubernetes."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

import doe_dask
from doe_dask.cli.options import JobName, Replace, Settings, text_option

app = typer.Typer()
Name = Annotated[str, Argument(metavar="NAME", help="The name that `doe submit` printed.")]
Namespace = Annotated[str | None, Option(metavar="NS", help="By default, kubectl's.")]


@app.command()
def submit(
    context: typer.Context,
    job: JobName,
    arguments: Annotated[
        list[str] | None,
        Argument(metavar="[-- OPTIONS]", help="Further options of --command.", show_default=False),
    ] = None,
    out: Annotated[
        str | None, text_option("RUN", "A URL, or a folder on the volume; by default runs/NAME.")
    ] = None,
    data: Annotated[
        str | None,
        text_option("DIR", "A URL, or a folder on the volume; else files are downloaded."),
    ] = None,
    volume: Annotated[str | None, text_option("CLAIM", "A ReadWriteMany volume claim.")] = None,
    env_secret: Annotated[
        str | None, text_option("SECRET", "A Secret of environment variables, such as S3's keys.")
    ] = None,
    image: Annotated[
        str | None,
        text_option("TAG", "Built from cluster/Dockerfile; by default doe-dask:VERSION."),
    ] = None,
    workers: Annotated[int, text_option("N", "Worker pods.")] = 4,
    cpu: Annotated[int, text_option("N", "Cores of each worker pod.")] = 1,
    memory: Annotated[str, text_option("SIZE", "Of each worker pod, and of the runner.")] = "4Gi",
    namespace: Namespace = None,
    name: Annotated[str | None, text_option("TEXT", "By default doe-JOB.")] = None,
    command: Annotated[
        str, text_option("NAME", "run, evaluate, importance, forecast or screen.")
    ] = "run",
    deadline: Annotated[float, text_option("HOURS", "The job is stopped after so long.")] = 12,
    pod_patch: Annotated[
        str | None, text_option("FILE", "YAML to merge into every pod, such as tolerations.")
    ] = None,
    wait: Annotated[
        bool, Option("--wait", help="Follow the job to its end, and exit with its status.")
    ] = False,
    settings: Settings = None,
    replace: Replace = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the manifests.")] = False,
) -> None:
    """Hand a job to Kubernetes. Submitted again, it resumes."""
    from doe_dask.job.loading import parse_overrides

    # The options have the names of submit_job's parameters.
    options = {key: value for key, value in context.params.items() if value is not None}
    options.pop("wait")
    answer = doe_dask.submit_job(overrides=parse_overrides(options.pop("settings", [])), **options)
    print(answer, flush=True)
    if dry_run:
        return
    which = answer + (f" --namespace {namespace}" if namespace else "")
    if not wait:
        print(f"Submitted. See that it starts: doe status {which}", file=sys.stderr)
        return
    print(f"Submitted. Ctrl-C leaves it running; to stop it: doe cancel {which}", file=sys.stderr)
    for line in doe_dask.job_logs(answer, namespace=namespace, follow=True):
        print(line, end="", file=sys.stderr, flush=True)
    ended = doe_dask.job_status(answer, namespace=namespace)
    print(ended, file=sys.stderr)
    raise typer.Exit(1 if ended.exit_status is None else ended.exit_status)


@app.command()
def status(name: Name, namespace: Namespace = None) -> None:
    """Print the state of a submitted job, its progress, and what holds it up."""
    found = doe_dask.job_status(name, namespace=namespace)
    print(found)
    if found.state == "Failed":
        print("Finished work is kept; the same `doe submit` resumes it.", file=sys.stderr)


@app.command()
def logs(
    name: Name,
    namespace: Namespace = None,
    follow: Annotated[bool, Option("--follow", help="Go on until the job ends.")] = False,
) -> None:
    """Print the progress and results of a submitted job."""
    for line in doe_dask.job_logs(name, namespace=namespace, follow=follow):
        print(line, end="", flush=True)


@app.command()
def cancel(name: Name, namespace: Namespace = None) -> None:
    """Stop a submitted job and remove it from Kubernetes. Finished work is kept."""
    doe_dask.cancel_job(name, namespace=namespace)
    print(f"Removed {name}. Its run folder is kept.")
