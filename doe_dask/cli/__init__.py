"""The `doe` command. Each subcommand imports what it needs when it runs, so help is instant."""

import atexit
import gc
import io
import signal
import sys
from typing import Annotated, NoReturn

import typer

from doe_dask.cli import exchange, jobs, results, submit
from doe_dask.cli.surroundings import (
    ForgivingStream,
    address_space_cap,
    cap_advice,
    record_status,
    reserve_little,
    show_logs,
)
from doe_dask.common.messages import InputError, RunError, lack_of_room

_RESUMES = "A run folder keeps its finished work; the same command resumes it."
_NO_MEMORY = (
    "there is not enough memory. If a table is large, keep only the rows and "
    "columns that you need. Otherwise use fewer --workers, or a machine with more memory."
)

app = typer.Typer(
    help="Dispute Outcome Expectations: how a dispute between any two states would likely end.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (jobs, results, exchange, submit):
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("doe-dask", version("doe-dask"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="With any command: show what the libraries log.")
    ] = False,
) -> None:
    """`main` acts on --verbose, so that it may also follow the command."""


def _stop(status: int, problem: object, *advice: str) -> NoReturn:
    message = "\n".join([f"error: {problem}", *advice])
    record_status(error=message)
    print(message, file=sys.stderr)
    sys.exit(status)


def main() -> None:
    # At Python's default, a sixth of the time of importing goes to searches for garbage.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # and there is another search at the exit
    # Slurm and Kubernetes end a job with SIGTERM, which should tidy up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stderr = ForgivingStream(sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has a narrow code page
        sys.stdout.reconfigure(errors="backslashreplace")
    words = sys.argv[1:]
    own = words[: words.index("--")] if "--" in words else words
    show_logs(verbose="--verbose" in own)
    sys.argv[1 : 1 + len(own)] = [word for word in own if word != "--verbose"]
    cap = address_space_cap()
    advice = [cap_advice(cap), _RESUMES] if cap else [_RESUMES]
    try:
        if cap:
            reserve_little(cap)
        app()
    except MemoryError:
        _stop(1, _NO_MEMORY, *advice)
    except (InputError, ImportError, OSError, RuntimeError, SystemError) as error:
        if remedy := lack_of_room(error):
            _stop(1, error, remedy, _RESUMES)
        if isinstance(error, InputError):
            _stop(2, error)
        if isinstance(error, RunError):
            _stop(1, error, *advice)
        if not cap:
            raise
        # Each library meets the cap in its own way: a file that will not load, a thread, a socket.
        last_line = str(error).strip().rpartition("\n")[2]
        _stop(1, f"probably out of address space ({type(error).__name__}: {last_line})", *advice)
