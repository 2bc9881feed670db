"""The docstrings describe the real signatures, and their examples and the manual's are true."""

import doctest
import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from numpydoc.docscrape import NumpyDocString
from sklearn.datasets import load_iris

import gpuforest
import gpuforest.dask
from gpuforest.estimators.classifiers import ForestClassifier
from gpuforest.estimators.regressors import ForestRegressor

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def public_objects():
    """Return them by name. A method that several classes inherit is listed once."""
    found = {}
    for module in gpuforest, gpuforest.plot, gpuforest.dask:
        for name in module.__all__:
            if not inspect.ismodule(one := getattr(module, name)):
                found[one] = f"{module.__name__}.{name}"
    for kind in list(filter(inspect.isclass, found)):
        for name, member in inspect.getmembers_static(kind):
            code = getattr(member, "fget", member)
            if name[0] != "_" and getattr(code, "__module__", "").startswith("gpuforest"):
                found.setdefault(member, f"{kind.__name__}.{name}")
    return {name: one for one, name in found.items()}


PUBLIC = public_objects()
ESTIMATORS = [name for name, one in PUBLIC.items() if hasattr(one, "fit")]
CALLED = [*ESTIMATORS, *(name for name, one in PUBLIC.items() if inspect.isfunction(one))]


def run_examples(text, name):
    """Return the variables that they leave."""
    examples = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(examples, clear_globs=False)
    assert attempted
    assert not failed
    return examples.globs


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_object_has_a_true_example(name):
    run_examples(inspect.getdoc(PUBLIC[name]), name)


@pytest.mark.parametrize("name", [name for name in PAGES if PAGES[name] or name == "README.md"])
def test_the_pages_show_real_output(name):
    run_examples(PAGES[name], name)


@pytest.mark.parametrize("name", CALLED)
def test_every_parameter_is_described_with_its_true_default(name):
    described = NumpyDocString(inspect.getdoc(PUBLIC[name]))["Parameters"]
    actual = [p for p in inspect.signature(PUBLIC[name]).parameters.values() if p.name != "self"]
    assert [entry.name for entry in described] == [parameter.name for parameter in actual]
    for entry, parameter in zip(described, actual, strict=True):
        default = "" if parameter.default is parameter.empty else repr(parameter.default)
        assert entry.type.partition(", default=")[2] == default.replace("'", '"'), entry.name
        assert entry.desc, entry.name


def with_every_attribute(kind):
    iris = load_iris(return_X_y=True, as_frame=True)
    if kind is gpuforest.OOBFeatureSelector:
        return kind(gpuforest.RandomForestClassifier(30, random_state=0)).fit(*iris)
    if issubclass(kind, ForestClassifier | ForestRegressor):
        return kind(30, bootstrap=True, oob_score=True, random_state=0).fit(*iris)
    left = run_examples(inspect.getdoc(kind), kind.__name__)
    return next(one for one in left.values() if type(one) is kind)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_exactly_the_fitted_attributes_are_described(name):
    estimator = with_every_attribute(kind := PUBLIC[name])
    fitted = {one for one in dir(estimator) if one.endswith("_") and one[0] != "_"}
    assert {entry.name for entry in NumpyDocString(inspect.getdoc(kind))["Attributes"]} == fitted
