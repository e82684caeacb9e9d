"""Rules for the package as a whole: who imports whom, and what importing may change."""

import ast
import doctest
import inspect
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import undercause as uc

ROOT = Path(uc.__file__).parent
LAYERS = [
    "errors",
    "files",
    "forks",
    "data",
    "readers",
    "datasets",
    "metrics",
    "nn",
    "model",
    "observations",
    "inference",
    "monitoring",
    "forecasting",
    "training",
    "diagnostics",
    "methods",
    "storage",
    "report",
    "estimators",
    "baselines",
    "cli",
    "__main__",
]
FILES = [path.relative_to(ROOT) for path in sorted(ROOT.rglob("*.py"))]
FILES.remove(Path("__init__.py"))
METHODS = [path.parent.name for path in (ROOT / "methods").glob("*/__init__.py")]


def layer(path):
    return path.parts[0].removesuffix(".py")


def imported_names(path):
    package = ".".join(["undercause", *path.parts[:-1]])
    for node in ast.walk(ast.parse((ROOT / path).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def modules(layers):
    names = (path.with_suffix("").parts for path in FILES if layer(path) in layers)
    return ", ".join(".".join(["undercause", *parts]).removesuffix(".__init__") for parts in names)


def run(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_a_folder_imports_only_from_those_before_it():
    wrong = []
    for path in FILES:
        allowed = [*LAYERS[: LAYERS.index(layer(path)) + 1], "__version__"]
        for name in imported_names(path):
            package, _, rest = name.partition(".")
            if package == "undercause" and rest.partition(".")[0] not in allowed:
                wrong.append(f"{path} imports {name}")
    assert not wrong


def test_no_method_imports_another_and_the_shared_fit_imports_none():
    assert {"tdrl", "suave", "elbo"} <= set(METHODS)
    wrong = [
        f"{path} imports {name}"
        for path in FILES
        for name in imported_names(path)
        if layer(path) == "methods"
        and name.startswith("undercause.methods.")
        and name.split(".")[2] in set(METHODS) - {path.parts[1]}
    ]
    assert not wrong


def test_nothing_before_the_methods_names_one():
    """The simulators may cite the paper whose problem they draw."""
    earlier = set(LAYERS[: LAYERS.index("methods")]) - {"datasets"}
    shared = [p for p in FILES if layer(p) in earlier or p.parent == Path("methods")]
    named = re.compile("|".join(METHODS), re.IGNORECASE)
    assert not [path for path in shared if named.search((ROOT / path).read_text("utf-8"))]


@pytest.mark.parametrize("estimator", [uc.TDRL, uc.SuaVE])
def test_help_lists_every_argument_and_attribute_and_its_example_holds(estimator):
    (example,) = doctest.DocTestFinder(recurse=False).find(estimator, globs={})
    failed, tried = doctest.DocTestRunner().run(example, clear_globs=False)
    assert tried and not failed
    arguments, attributes, _ = re.split("Attributes|References", estimator.__doc__)
    for name in inspect.signature(estimator).parameters:
        assert re.search(rf"^ *(\w+, )*{name}(, \w+)* :", arguments, re.MULTILINE), name
    fitted = [name for name in vars(example.globs["model"]) if name.endswith("_")]
    assert not [name for name in fitted if name not in attributes]


def test_the_data_folders_do_not_import_jax():
    light = LAYERS[: LAYERS.index("nn")]
    assert "jax" not in run(f"import sys, {modules(light)}; print(*sys.modules)")
    lazily = {name.split(".")[0] for p in FILES if layer(p) in light for name in imported_names(p)}
    assert not lazily & {"jax", "equinox", "optax"}


def test_the_package_and_its_metrics_are_light():
    assert "numpy" not in run("import sys, undercause; print(*sys.modules)")
    loaded = run("import sys, undercause.metrics; print(*sys.modules)")
    assert not {"scipy", "pandas", "sklearn"} & set(loaded)


def test_importing_changes_no_global_state():
    # Dependencies come first: the filters that they add for themselves are not ours to answer for.
    outside = {
        name.rpartition(".")[0] or name
        for path in FILES
        for name in imported_names(path)
        if name.split(".")[0]
        in ("scipy", "sklearn", "pandas", "equinox", "optax", "joblib", "tqdm")
    }
    code = f"""
import logging, os, random, signal, warnings
import jax, matplotlib, numpy, {", ".join(sorted(outside))}

def state():
    return dict(
        jax=dict(jax.config.values), matplotlib=repr(dict.items(matplotlib.rcParams)),
        filters=list(warnings.filters), showwarning=warnings.showwarning,
        random=random.getstate(), numpy=numpy.random.get_state()[1].tolist(),
        errors=numpy.geterr(), printing=numpy.get_printoptions(), environ=dict(os.environ),
        logging=list(logging.root.handlers), interrupt=signal.getsignal(signal.SIGINT),
    )

before = state()
import {modules(LAYERS)}
print(*[name for name, value in state().items() if value != before[name]])
"""
    assert run(code) == []


@pytest.mark.parametrize("name", uc.__all__)
def test_each_public_name_loads(name):
    assert getattr(uc, name) is not None
    assert name in dir(uc)


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(uc, "TRDL")
