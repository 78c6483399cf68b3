"""A model, trained here or imported: a Hugging Face folder with its tokenizer inside."""

FOLDER = "hf"  # holds config.json, model.safetensors and the tokenizer's files
CONFIG = f"{FOLDER}/config.json"
WEIGHTS = f"{FOLDER}/model.safetensors"
HEADS_FILE = "heads.safetensors"  # if there are pretraining heads that Transformers lacks
HEADS = f"{FOLDER}/{HEADS_FILE}"

# Only for a model trained here.
CARD = f"{FOLDER}/README.md"
HISTORY = "history.jsonl"  # rows with a `step`, and either its training or its validation figures
TENSORBOARD = "tensorboard"
ARCHITECTURES = {  # by model type, as a card begins
    "bert": "A BERT",
    "roberta": "A RoBERTa",
    "xlm-roberta": "An XLM-RoBERTa",
    "mpnet": "An MPNet",
    "bart": "A BART",
}
