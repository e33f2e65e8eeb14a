"""The reproduction of Williamson (1996): a task a network and seed."""

import numpy as np

from doe_dask.common.arrays import Floats
from doe_dask.common.digest import derive_seed
from doe_dask.common.messages import Work
from doe_dask.papers.williamson import Reproduction, networks, project
from doe_dask.runtime.tasks import Output, Task, fetch, share
from doe_dask.stages.costs import REPORT
from doe_dask.stages.session import Session
from doe_dask.store.files import Store
from doe_dask.store.layout import TableName


def _train(store: Store, cases: str, network: tuple[str, str, str], seed: int) -> Output:
    return Output(project(fetch(store, cases), *network, seed))


def compute_reproduction(session: Session, cases: dict[str, dict[str, Floats]]) -> None:
    job, shared = session.job, share(session.runner.store, cases)

    def task(network: tuple[str, str, str], index: int) -> Task:
        args = shared, network, derive_seed(job.seed, "williamson", network, index)
        name, cost = f"{' '.join(network)}, seed {index + 1}", 0.2 if "rolling" in network else 0.02
        return Task(name, _train, args, cost)

    tasks = {net: [task(net, k) for k in range(job.williamson.seeds)] for net in networks()}
    every = [task for seeds in tasks.values() for task in seeds]
    training = Work("networks", len(every), sum(task.cost for task in every))
    session.runner.listener.work_planned([training, REPORT])
    results = session.runner.run(training.stage, every)
    projections = {
        network: np.stack([results[task.key].value for task in seeds])
        for network, seeds in tasks.items()
    }
    reproduction = Reproduction(cases, projections)
    session.writer.add_table(TableName.WILLIAMSON_CORRELATIONS, reproduction.correlations())
    session.writer.add_table(TableName.WILLIAMSON_TEST_CASES, reproduction.test_cases())
    session.writer.add_table(TableName.WILLIAMSON_BASELINES, reproduction.against_naive())
