import pytest

from doe_dask.common.messages import InputError
from doe_dask.data.load import load_study
from doe_dask.data.study import Outcomes
from doe_dask.job.schema import Job

EVENTS = """ccode1,ccode2,year,endyear,outcome
1,2,1990,1992,A gains
2,3,1991,,No deal!
3,1,1992,1992,B gains
1,3,1993,1993,NA
1,2,1970,1970,A gains
"""
CLASSES = ["B gains", "No deal!", "A gains"]


def test_ordered_classes_with_a_mirror(simulated):
    spec = {"classes": CLASSES, "ordered": True, "swaps": [["A gains", "B gains"]]}
    study = simulated(EVENTS, events={"file": "t.csv", **spec})
    assert study.outcomes == Outcomes(("b_gains", "no_deal", "a_gains"), True, (2, 1, 0))
    assert study.events.to_numpy().tolist() == [
        [2, 1, 2, 1990, 1992, 2],
        [3, 2, 3, 1991, 1999, 1],
        [4, 3, 1, 1992, 1992, 0],
    ]
    assert sum(study.left_out.values()) == 2
    assert [source.role for source in study.sources] == ["data.capabilities", "events"]


def test_numeric_classes_need_no_dispute_files(cow_files, tmp_path):
    (tmp_path / "nmc.csv").write_bytes(cow_files["nmc.csv"])
    (tmp_path / "t.csv").write_text("i,j,when,y\n1,2,1990,10\n2,1,1991,-1\n1,2,1992,2.0\n")
    keys = {"ccode_a": "i", "ccode_b": "j", "year": "when"}
    events = {"file": "t.csv", "outcome": "y", "ordered": True, "keys": keys, "swaps": []}
    job = Job.model_validate({"data": {"capabilities": "nmc.csv"}, "events": events})
    study = load_study(job, str(tmp_path))
    assert study.outcomes == Outcomes(("minus_1", "2", "10"), True, (0, 1, 2))
    assert study.events["outcome"].tolist() == [2, 0, 1]
    assert study.events["end_year"].tolist() == [1990, 1991, 1992]


def test_missing_codes_and_wins_that_swap_by_default(simulated):
    text = "ccode1,ccode2,year,outcome\n1,2,1990,win_a\n2,1,1990,Win_B\n1,3,1991,-9\n"
    study = simulated(text, events={"file": "t.csv", "missing": [-9]})
    assert (len(study.events), study.outcomes.mirror) == (2, (1, 0))


@pytest.mark.parametrize(
    ("text", "spec", "message"),
    [
        (EVENTS, {}, "trade places"),
        (EVENTS, {"ordered": True}, "lowest first"),
        (EVENTS, {"classes": CLASSES[:2]}, r"row 2.*not in events\.classes"),
        (EVENTS, {"swaps": [["A gains", "C gains"]]}, "swaps"),
        (EVENTS, {"swaps": [CLASSES[:2], CLASSES[1:]]}, "swaps"),
        (EVENTS + "1,2,1995,1995,a-gains\n", {}, "share the column pr_a_gains"),
        (EVENTS + "1,1,1995,1995,A gains\n" * 3, {}, "row 7.*both sides"),
        (EVENTS + "1,99,1995,1995,A gains\n" * 3, {}, "row 7.*no row in the capabilities for 1995"),
        (EVENTS + "1,2,1995,1994,A gains\n", {}, "row 7.*before"),
    ],
)
def test_mistakes(text, spec, message, simulated):
    with pytest.raises(InputError, match=message):
        simulated(text, events={"file": "t.csv", **spec})
