"""Fine-tuning and scoring a Hugging Face export with plain Transformers: a file for each head."""
