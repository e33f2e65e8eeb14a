"""
Loaded into workers: notes each task that is computed, and holds tasks at a closed gate.

A fault injected while tasks are held lands in the middle of a stage, however slow the machine.
"""

import os
import time
from dataclasses import replace
from pathlib import Path

LET_THROUGH = 3


def entries(folder, ledger):
    """Each is a process id, the name of a task's function, and the task's key."""
    path = Path(folder, ledger)
    return [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []


def note(folder, ledger, *words):
    with Path(folder, ledger).open("a") as file:
        file.write(" ".join(map(str, (os.getpid(), *words))) + "\n")


def watching(execute, folder):
    def watched(requirements, task):
        stage = task.function.__name__.strip("_")
        gate = Path(folder, f"closed-{stage}")

        def function(*args):
            note(folder, "started", stage, task.key)
            started = sum(entry[1] == stage for entry in entries(folder, "started"))
            if started > LET_THROUGH and gate.exists():
                note(folder, "held", stage, task.key)
                while gate.exists():
                    time.sleep(0.05)
            return task.function(*args)

        gated = replace(task, function=function)
        vars(gated)["key"] = task.key  # which would otherwise follow the wrapper's source
        return execute(requirements, gated)

    return watched


def noting_failures(attempt, folder):
    def noted(store, verb, path, action):
        def act(*args):
            try:
                return action(*args)
            except FileNotFoundError:
                raise
            except Exception:
                note(folder, "failed", verb, path)
                raise

        return attempt(store, verb, path, act)

    return noted


def fatal(store):
    """A task that takes its worker with it, as one does that runs out of memory."""
    os._exit(1)


def dask_setup(worker):
    from doe_dask.runtime import tasks
    from doe_dask.store.files import Store

    folder = os.environ["GATE_FOLDER"]
    tasks.execute = watching(tasks.execute, folder)
    Store._attempt = noting_failures(Store._attempt, folder)
