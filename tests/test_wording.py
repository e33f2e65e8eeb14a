from doe_dask.common.messages import nearest


def test_a_longer_form_of_the_same_name_goes_before_a_similar_name():
    assert "'pr_win_a_lag1'" in nearest("pr_win_a", ["pr_win_a_lag1", "pr_win_b_lag1"])
