"""The estimates follow the work. How near they come to it is for `benchmarks.estimates`."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import estimates
from doe_dask.ensemble.candidates import Candidate
from doe_dask.stages import costs
from doe_dask.stages.session import read_inputs


def seconds(inputs):
    stages = costs.scores_work(inputs.job, inputs.study, inputs.library)
    return {work.stage: work.seconds for work in stages}


@pytest.fixture(scope="module")
def demo():
    return read_inputs("demo", None, None)


@pytest.mark.parametrize(
    ("overrides", "dearer"),
    [
        ({"folds": 10}, {"fit"}),
        ({"scoring.imputations": 9}, {"impute", "score"}),
        ({"scoring.draws": 40}, {"draw", "score", "write Zarr"}),
    ],
)
def test_a_setting_raises_only_the_stages_that_it_bears_on(demo, overrides, dearer):
    before, after = seconds(demo), seconds(read_inputs("demo", None, overrides))
    assert {stage for stage in before if after[stage] != before[stage]} == dearer
    assert all(after[stage] > before[stage] for stage in dearer)


def test_gaps_cost_time_and_memory():
    demo = read_inputs("demo", None, {"scoring.imputations": 20})
    gappy = replace(demo.study, panel=demo.study.panel.assign(milex=np.nan))
    before, after = seconds(demo), seconds(replace(demo, study=gappy))
    assert after["impute"] > before["impute"] and after["score"] > before["score"]
    sizes = [costs.worker_bytes(demo.job, study, demo.library) for study in (demo.study, gappy)]
    assert sizes[0] < sizes[1]


def test_a_forest_is_tuned_out_of_bag_only_if_the_folds_are_random():
    forest = Candidate("forest", "components", grid={"mtry": [2, 4, 6]})
    bag, folds = (costs.fit_cost(forest, 1400, 13, 10, grouped=g) for g in (False, True))
    assert 5 * bag < folds < 10 * bag


def test_the_benchmark_sets_every_stage_and_candidate_beside_its_record(demo, demo_run):
    stages = estimates.by_stage(demo, demo_run, cpu_seconds=100)
    assert np.sum(list(stages.values())[:-1], axis=0) == pytest.approx(stages["total"])
    estimated, recorded = np.sum(list(estimates.by_candidate(demo, demo_run).values()), axis=0)
    overhead = costs.TASK_OVERHEAD * demo_run.manifest.stages["fit"].tasks
    assert (estimated + overhead, recorded) == pytest.approx(stages["fit"], rel=1e-3)
