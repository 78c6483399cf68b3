import json
import os
import shutil
import subprocess
import sys

import pytest

from danlu.recipe.recipe import Compute
from ray_train.cards import accelerator_type

DRIVER = """
#include <stdlib.h>
#include <string.h>
const char *names[] = {"Tesla V100-SXM2-32GB", "Tesla V100-PCIE-16GB", "Quadro P400"};
int cuInit(int flags) { return atoi(getenv("STATUS")); }
int cuDeviceGetCount(int *count) { *count = 3; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, names[device]); return 0; }
"""
LOOK = "import json, ray_train.cards as c; print(json.dumps(c.local_cards(), default=vars))"


@pytest.mark.parametrize(
    "product",
    [
        "Tesla V100-SXM2-32GB",
        "Tesla T4",
        "NVIDIA A10G",
        "NVIDIA A100 80GB PCIe",
        "NVIDIA H100 80GB HBM3",
        "NVIDIA H800",
        "NVIDIA L40S",
        "NVIDIA RTX A6000",
        "NVIDIA RTX PRO 6000 Blackwell Server Edition",
        "NVIDIA GeForce RTX 4090 D",
        "NVIDIA TITAN V",
        "GeForce GTX 1080 Ti",
    ],
)
def test_a_card_is_named_as_ray_names_it(product):
    from ray._private.accelerators import NvidiaGPUAcceleratorManager as Rays

    assert accelerator_type(product) == Rays._gpu_name_to_accelerator_type(product)


def test_any_cards_name_can_be_written_in_a_recipe():
    named = Compute(accelerator=accelerator_type("NVIDIA TITAN X (Pascal)"))
    assert named.accelerator == "TITAN-X-Pascal"


@pytest.mark.skipif(not shutil.which("gcc"), reason="builds a stand-in for NVIDIA's driver")
def test_cards_that_pytorch_cannot_use_are_found_and_explained(tmp_path):
    build = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input=DRIVER, text=True, check=True)

    def look(status):
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "STATUS": str(status)}
        return json.loads(subprocess.check_output([sys.executable, "-c", LOOK], env=environment))

    cards = look(0)
    assert (cards["accelerator"], cards["count"]) == ("V100", 2)
    assert "install a CUDA build of PyTorch" in cards["problem"]
    assert look(100) is None  # as with an empty CUDA_VISIBLE_DEVICES
    assert "CUDA does not start" in look(803)["problem"]
