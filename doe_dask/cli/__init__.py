"""The `doe` command. Each subcommand imports what it needs when it runs, so help is instant."""

import logging
import signal
import sys
from typing import NoReturn

import typer

from doe_dask.cli import compare_command, exchange, jobs, results, submit
from doe_dask.cli.surroundings import ForgivingStream, address_space_cap, cap_advice, reserve_little
from doe_dask.common.messages import InputError, RunError

_RESUMES = "A run folder keeps its finished work; the same command resumes it."
_NO_MEMORY = (
    "there is not enough memory. A table is held in memory whole, so keep only the rows and "
    "columns that you need. Otherwise use fewer --workers, or a machine with more memory."
)

app = typer.Typer(
    help="Dispute Outcome Expectations: how a dispute between any two states would likely end.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (jobs, results, exchange, compare_command, submit):
    app.add_typer(commands.app)


def _stop(status: int, problem: object, *advice: str) -> NoReturn:
    print(f"error: {problem}", *advice, sep="\n", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    # Slurm and Kubernetes end a job with SIGTERM, which should tidy up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Dask logs a traceback for each connection that drops. What matters reaches the user below.
    logging.disable(logging.ERROR)
    sys.stderr = ForgivingStream(sys.stderr)
    cap = address_space_cap()
    advice = [cap_advice(cap), _RESUMES] if cap else [_RESUMES]
    try:
        if cap:
            reserve_little(cap)
        app()
    except InputError as error:
        _stop(2, error)
    except RunError as error:
        _stop(1, error, *advice)
    except MemoryError:
        _stop(1, _NO_MEMORY, *advice)
    except (ImportError, OSError, RuntimeError, SystemError) as error:
        if not cap:
            raise
        # Each library meets the cap in its own way: a file that will not load, a thread, a socket.
        last_line = str(error).strip().rpartition("\n")[2]
        _stop(1, f"probably out of address space ({type(error).__name__}: {last_line})", *advice)
