import pytest
from huggingface_hub import ModelCard

from danlu.formats.model import CARD, FOLDER
from danlu.formats.pipeline import Normalize, Pipeline, Pooling, numbered
from danlu.workspace import Workspace
from tests.ray_train.support import pretrained_of
from tests.support import make_recipe
from tests.tasks.model.support import build_model


@pytest.mark.parametrize("library", ["transformers", "sentence-transformers"])
def test_a_continued_model_is_called_what_it_is(tmp_path, library):
    recipe = make_recipe(
        tmp_path, pretrain={"method": "roberta", "init_from": "some/bert", "steps": 2}
    )
    start, embeds = pretrained_of(Workspace(recipe.workspace), "bert"), library != "transformers"
    if embeds:
        pooling = Pooling(word_embedding_dimension=32, pooling_mode="mean")
        Pipeline(numbered([pooling, Normalize()])).write(start.store / FOLDER)
    card = ModelCard(build_model(recipe, pretrained=start).read(CARD).decode())
    assert "A BERT model of 2 layers" in card.text and "by RoBERTa's method" in card.text
    assert card.data.library_name == library
    assert ("(mean pooling, Normalize)" in card.text) == embeds
