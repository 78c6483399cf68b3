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

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

_DEFAULT_DATA = Path(__file__).parents[2] / "shared" / "data"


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
