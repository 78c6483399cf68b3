"""What Ray tasks are told of their work. It needs no PyTorch, so a stage can write it."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, Self

from danlu.formats.embeddings import Description
from danlu.formats.model import FOLDER
from danlu.io.store import Checksum, Store
from danlu.storage import Artifact
from danlu.storage.node_cache import local_folder
from danlu.storage.records import Record

MAIN = "main"  # among the variants of an `sts` task: the embedder as it would ship


class ModelFolder(Record):
    url: str
    folder: str = ""
    files: dict[str, Checksum] = {}  # needed only to fetch it from S3

    @classmethod
    def of(cls, artifact: Artifact) -> Self:
        return cls(url=artifact.store.url, folder=FOLDER, files=artifact.manifest.files)

    def on_this_node(self) -> AbstractContextManager[Path]:
        return local_folder(Store(self.url), self.files, self.folder)


class Texts(Record):
    sentences: list[str]  # to embed, or to fit on
    held_out: list[str] = []  # for the gate and the diagnostics
    pairs: list[tuple[str, str, float]] = []  # with gold scores, to compare with edit distance


class Order(Record):
    """Its texts and vectors pass through a folder of the workspace, since there may be many."""

    TEXTS: ClassVar[str] = "texts.json"
    VECTORS: ClassVar[str] = "vectors.npy"

    model: ModelFolder
    description: Description
    gpu: bool
    scratch: str
    prompt: str | None = None  # in place of the model's default

    def write_texts(self, texts: Texts) -> None:
        Store(self.scratch).write(self.TEXTS, texts.encode())

    def read_texts(self) -> Texts:
        return Texts.model_validate_json(Store(self.scratch).read(self.TEXTS))


class BuildOrder(Order):
    output: str
    seed: int
