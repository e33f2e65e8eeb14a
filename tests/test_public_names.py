"""The names in doe_dask/__init__.py are documented, and their examples run."""

import contextlib
import doctest
import inspect
import re

import pytest

import doe_dask

NEED_KUBERNETES = ("cancel_job", "job_logs", "job_status")  # tests/cluster calls these


@pytest.mark.parametrize("name", [name for name in doe_dask.__all__ if not name.endswith("Error")])
def test_the_docstring_explains_every_parameter_and_has_an_example(name):
    public = getattr(doe_dask, name)
    text = inspect.getdoc(public) or ""
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w+\n---|\Z)", text, flags=re.M | re.S)
    assert section, "no section Parameters"
    explained = re.findall(r"^(\S[^:\n]*).*\n +\S", section[1], flags=re.M)
    assert set(re.findall(r"\w+", " ".join(explained))) >= set(inspect.signature(public).parameters)
    examples = doctest.DocTestParser().get_examples(text)
    assert [e for e in examples if name in NEED_KUBERNETES or not e.options.get(doctest.SKIP)]


@pytest.mark.slow
@pytest.mark.parametrize("name", doe_dask.__all__)
def test_the_example_runs(name, request, tmp_path, client, monkeypatch):
    """It runs in an empty folder, with `doe_dask` imported and `run` a finished run of the demo."""
    monkeypatch.setattr(
        "doe_dask.runtime.runner.connect", lambda *_: contextlib.nullcontext(client)
    )
    monkeypatch.setattr("doe_dask.api.running.draw_report", lambda run: None)
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    public, report = getattr(doe_dask, name), []
    for test in doctest.DocTestFinder().find(public, globs={"doe_dask": doe_dask, name: public}):
        if any(re.search(r"\brun\b", example.source) for example in test.examples):
            test.globs["run"] = request.getfixturevalue("demo_run")
        with contextlib.chdir(tmp_path):
            runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)
