"""Downloads the models that some tests compare with: `python -m tests.published_models`."""

from huggingface_hub import snapshot_download

MODELS = (
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
    "facebook/bart-base",
    "answerdotai/ModernBERT-base",
)
EMBEDDERS = ("sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2")

if __name__ == "__main__":
    for model in (*MODELS, *EMBEDDERS):
        snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"])
