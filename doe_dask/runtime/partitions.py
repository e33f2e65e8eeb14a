"""Scoring the user's own rows, a partition a thread. The kernels release the GIL."""

import dask.array as da
import numpy as np
from dask_ml.wrappers import ParallelPostFit
from threadpoolctl import threadpool_limits

from doe_dask.arrays import Floats
from doe_dask.ensemble.cases import Cases, CaseScorer

PARTITION_ROWS = 10_000


def score_cases(scorer: CaseScorer, cases: Cases) -> Floats:
    matrix = da.from_array(cases.matrix(), chunks=(PARTITION_ROWS, -1))
    wrapper = ParallelPostFit(scorer, transform_meta=np.empty((0, 0)))
    with threadpool_limits(1):
        return wrapper.transform(matrix).compute(scheduler="threads")
