"""Embeds a file from a command."""

from flows.server import has_own_server, prefect_server
from tasks.embedding import Embedded, Embedding, Request
from tasks.engines import Engines
from tasks.reuse import reused_outcomes


def launch_embedding(request: Request) -> Embedded:
    embedding = Embedding(request)  # refuses bad input before anything starts
    reused = reused_outcomes(embedding.runners)
    embedding.open()
    # An embedded server forgets its runs, so a run that builds nothing is not worth one.
    if reused is not None and not has_own_server():
        with Engines.of(embedding.recipe) as engines:
            return embedding.embed(reused, engines)
    with prefect_server():
        from flows.embed import embed_file

        return embed_file.with_options(flow_run_name=embedding.recipe.name)(request)
