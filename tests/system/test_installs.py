"""Danlu as others install it, run from outside the checkout."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.command import danlu, write_decoys

CHECKOUT = Path(__file__).parents[2]
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "--quiet")


def pip(*words):
    subprocess.run([sys.executable, "-m", "pip", *map(str, words)], check=True)


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(tmp_path, form):
    if form == "wheel":
        pip("wheel", *OFFLINE, "--wheel-dir", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("danlu-*.whl")
    elif (CHECKOUT / ".git").exists():
        package = f"git+{CHECKOUT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    # This borrows the dependencies but not the checkout, whose own .pth file is not followed.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = environment / "bin/python"
    pip("--python", python, "install", *OFFLINE, "--ignore-installed", package)
    elsewhere = tmp_path / "elsewhere"
    write_decoys(elsewhere)
    where = danlu("-Pc", "import tasks; print(tasks.__file__)", program=[python], cwd=elsewhere)
    assert Path(where.stdout.strip()).is_relative_to(packages)
    shorter = ("--set=pretrain.steps=40", "--set=evaluate.tasks.0.epochs=1")
    ran = danlu("demo", *shorter, program=[environment / "bin/danlu"], cwd=elsewhere)
    assert ran.status == 0, ran.stderr
    for told in (
        "Kept for training",
        "checks passed",
        "unigram baseline",
        "majority",
        "danlu predict finetuned/demo-which-package@1",
        "danlu export",
    ):
        assert told in ran.stdout
