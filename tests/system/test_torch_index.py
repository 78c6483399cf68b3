"""`make` installs PyTorch from its index with the pip that Debian 12's Python brings."""

import hashlib
import os
import platform
import re
import subprocess
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
SYSTEM_PYTHON = Path("/usr/bin/python3")


def publish(index, name, version, requires=None):
    """An empty wheel, with its metadata beside it (PEP 658) as on PyTorch's index."""
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += f"Requires-Dist: {requires}\n" if requires else ""
    page, file = index / name.replace("_", "-"), f"{name}-{version}-py3-none-any.whl"
    page.mkdir(parents=True)
    with zipfile.ZipFile(page / file, "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    (page / f"{file}.metadata").write_text(metadata)
    digest = hashlib.sha256(metadata.encode()).hexdigest()
    link = f'<a href="{file}" data-dist-info-metadata="sha256={digest}">{file}</a>'
    (page / "index.html").write_text(f"<!DOCTYPE html>{link}")


@pytest.fixture
def index(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "index")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield tmp_path / "index", f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.skipif(
    platform.system() != "Linux" or not SYSTEM_PYTHON.exists(), reason="needs Linux's own Python"
)
def test_pytorch_comes_from_its_index_with_the_systems_pip(tmp_path, index):
    folder, url = index
    version = re.search(r"^torch==(.+)$", (CHECKOUT / "requirements.lock").read_text(), re.M)[1]
    # pip 23.0.1 discards a wheel whose name is spelt otherwise than the requirement's.
    publish(folder, "torch", f"{version}+cpu", requires="typing-extensions")
    publish(folder, "typing_extensions", "4.15.0")
    venv = tmp_path / "venv"
    settings = [f"PYTHON={SYSTEM_PYTHON}", f"VENV={venv}", "TORCH=cpu", f"TORCH_INDEX={url}"]
    made = subprocess.run(
        ["make", venv / "torch-cpu", *settings],
        cwd=CHECKOUT,
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PIP_CONFIG_FILE": os.devnull},
        capture_output=True,
        text=True,
    )
    assert made.returncode == 0, made.stderr
    assert list(venv.glob(f"lib/*/site-packages/torch-{version}+cpu.dist-info"))
