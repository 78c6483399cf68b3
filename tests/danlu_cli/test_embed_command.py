import numpy as np
import pytest

from tests.command import danlu
from tests.small_encoders import WIDTH, save_encoder, sentences


@pytest.mark.engines
def test_a_folder_is_imported_calibrated_and_used_in_one_command(tmp_path):
    save_encoder(tmp_path / "my model")
    (tmp_path / "句子.txt").write_text("\n".join(sentences(200)))
    ran = danlu(
        "embed", "my model", "句子.txt", "--calibration", "whitening", "--json", cwd=tmp_path
    )
    assert ran.status == 0, ran.stderr
    assert (ran.json["encoder"], ran.json["pooling"]) == ("embeddings/my-model@1", "first-last")
    assert np.load(tmp_path / "句子.vectors.npy").shape == (200, WIDTH)
    shown = danlu("show", "embeddings/my-model", cwd=tmp_path)
    assert "effective dimensions" in shown.stdout and "句子.txt" in shown.stdout
