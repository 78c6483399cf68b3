import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.gpu.packages import NEEDED

ROOT = Path(__file__).parents[1]


def with_what_they_need(names):
    found = set()
    while names:
        found.add(name := canonicalize_name(names.pop()))
        needs = map(Requirement, requires(name) or [])
        names += [each.name for each in needs if not each.marker or each.marker.evaluate()]
        names = [each for each in names if canonicalize_name(each) not in found]
    return found


def test_the_gpu_tests_and_benchmark_import_no_other_package():
    allowed = with_what_they_need(["torch", "transformers", *set(NEEDED) - {"accelerate"}]) | {
        "danlu"
    }
    absent = [
        module
        for module, owners in packages_distributions().items()
        if not allowed & set(map(canonicalize_name, owners))
        and module not in sys.stdlib_module_names
    ]
    modules = [f"tests.gpu.{file.stem}" for file in (ROOT / "tests/gpu").glob("*.py")]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    script += f"import benchmarks.trainer, {', '.join(modules)}"
    assert {"ray", "pyarrow", "zstandard"} <= set(absent)
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert not done.returncode, done.stderr
