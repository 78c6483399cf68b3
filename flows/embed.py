from prefect import flow

from flows.stages import run_stages
from tasks.embedding import Embedded, Embedding, Request
from tasks.engines import Engines


@flow(name="danlu-embed", persist_result=False)
def embed_file(request: Request) -> Embedded:
    """Writes a vector for each sentence of a file, first importing or calibrating the model."""
    embedding = Embedding(request)
    embedding.open()
    with Engines.of(embedding.recipe) as engines:
        return embedding.embed(run_stages(embedding.runners, engines), engines)
