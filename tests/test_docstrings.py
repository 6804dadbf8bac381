"""Every example in the docstring of a public name runs, with `np` and `ff` imported."""

import doctest
import importlib
import inspect

import factorflow as ff
import matplotlib.pyplot as plt
import numpy as np
import pytest

MODULES = ["", ".diagnostics", ".kernels", ".methods", ".plot", ".sklearn", ".synthetic", ".theory"]


def examples():
    for suffix in MODULES:
        module = importlib.import_module(f"factorflow{suffix}")
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value) or inspect.isclass(value):
                found = doctest.DocTestFinder().find(value, f"ff{suffix}.{name}", globs={})
                yield from (test for test in found if test.examples)


@pytest.mark.parametrize("example", list(examples()), ids=lambda example: example.name)
def test_the_example_gives_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example.globs = {"ff": ff, "np": np}
    report = []
    failed, _ = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    plt.close("all")
    assert not failed, "".join(report)
