import pandas as pd
import pytest

from doe_dask import InputError
from doe_dask.data.states import find_state
from doe_dask.wording import nearest


def test_a_longer_form_of_the_same_name_goes_before_a_similar_name():
    assert "'pr_win_a_lag1'" in nearest("pr_win_a", ["pr_win_a_lag1", "pr_win_b_lag1"])


@pytest.mark.parametrize(("given", "hint"), [("Soviet Union", "Give a COW"), ("Slovinia", "mean")])
def test_only_a_near_state_is_suggested(given, hint):
    states = pd.DataFrame({"ccode": [349], "abbreviation": ["SLV"], "name": ["Slovenia"]})
    with pytest.raises(InputError, match=hint):
        find_state(states, given)
