"""Installs into a folder what `make test-gpu` needs, besides PyTorch and Transformers."""

import subprocess
import sys
from importlib.util import find_spec

# By the module that each gives. `Trainer` needs accelerate, which needs psutil and PyTorch.
NEEDED = ["pytest", "pydantic", "psutil", "accelerate"]

if __name__ == "__main__":
    for name in NEEDED:
        if not find_spec(name):
            alone = ["--no-deps"] if name == "accelerate" else []
            options = ["--quiet", "--upgrade", "--target", sys.argv[1], *alone]
            subprocess.run([sys.executable, "-m", "pip", "install", *options, name], check=True)
