import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from danlu.privacy import switch_off_telemetry
from danlu.recipe.recipe import Compute
from tasks.engines import Engines

switch_off_telemetry()
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# PyTorch's threads would otherwise spin against the clusters that share the cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
if "PYTEST_XDIST_WORKER" in os.environ:  # there is one of these for each core
    os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(100_000)  # at Python's 700, looking for cycles is a tenth of the suite's time

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

_DEFAULT_DATA = Path(__file__).parents[2] / "shared" / "data"

_ENGINES = {"dask", "distributed", "great_expectations", "prefect", "ray", "torch", "transformers"}


class NoEngines:
    """An import hook that skips whichever test, or file of tests, comes to need an engine."""

    def find_spec(self, name, *_):
        if name in _ENGINES:
            pytest.skip("needs an engine", allow_module_level=True)


def pytest_addoption(parser):
    parser.addoption("--no-engines", action="store_true", help="skip the tests that need one")


def pytest_configure(config):
    if config.getoption("--no-engines"):
        sys.meta_path.insert(0, NoEngines())


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    starts_one = "engines" in item.fixturenames or item.get_closest_marker("engines")
    if starts_one and item.config.getoption("--no-engines"):
        pytest.skip("needs an engine")


@pytest.fixture(autouse=True)
def seeded_torch():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("DANLU_TEST_DATA", _DEFAULT_DATA))
    if not folder.is_dir():
        pytest.skip("needs the public data sets; set DANLU_TEST_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def engines():
    """One Dask cluster and one Ray cluster for every test, each started on first use."""
    with Engines(Compute(dask_workers=2)) as shared:
        yield shared
