"""The `doe` command. Each subcommand imports what it needs when it runs, so help is instant."""

import logging
import signal
import sys

import typer

from doe_dask.cli import compare_command, exchange, forecast_command, jobs, results, submit
from doe_dask.errors import InputError, RunError

app = typer.Typer(
    help="Dispute Outcome Expectations: how a dispute between any two states would likely end.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (jobs, results, exchange, compare_command, forecast_command, submit):
    app.add_typer(commands.app)


def main() -> None:
    # Slurm and Kubernetes end a job with SIGTERM, which should tidy up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Dask logs a traceback for each connection that drops. What matters reaches the user below.
    logging.disable(logging.ERROR)
    try:
        app()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except RunError as error:
        print(f"error: {error}", file=sys.stderr)
        print("A run folder keeps its finished work; the same command resumes it.", file=sys.stderr)
        sys.exit(1)
