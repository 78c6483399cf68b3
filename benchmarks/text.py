"""Text to measure on: the data folder's real documents, and any amount recombined from them."""

import argparse
import gzip
import json
import os
import random
import re
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

MB = 10**6

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z\"“])|(?<=[。！？])(?![”’])")
_CHAPTER_PARAGRAPHS = 20
_SENTENCES_A_PARAGRAPH = 4
_RECENT = 50_000  # documents that a planted copy may be made of


def add_data_flag(parser: argparse.ArgumentParser) -> None:
    default = os.environ.get("DANLU_TEST_DATA")
    parser.add_argument(
        "--data",
        type=Path,
        default=default,
        required=default is None,
        help="the folder of public data sets (default: $DANLU_TEST_DATA)",
    )


def news(data: Path) -> dict[str, str]:
    """The Reuters stories, by id."""
    months = sorted((data / "reuters-monthly").glob("*.jsonl.gz"))
    lines = (line for month in months for line in gzip.decompress(month.read_bytes()).splitlines())
    return {str(story["id"]): story["text"] for story in map(json.loads, lines)}


def english(data: Path) -> list[str]:
    """The Reuters stories, and the Gutenberg books in pieces the length of a short chapter."""
    documents = list(news(data).values())
    for book in sorted((data / "gutenberg").glob("*.gz")):
        blocks = re.split(r"\n\s*\n", gzip.decompress(book.read_bytes()).decode(errors="replace"))
        paragraphs = [" ".join(block.split()) for block in blocks if block.strip()]
        for start in range(0, len(paragraphs), _CHAPTER_PARAGRAPHS):
            documents.append("\n\n".join(paragraphs[start : start + _CHAPTER_PARAGRAPHS]))
    return documents


def chinese(data: Path) -> list[str]:
    """Lu Xun's stories and essays."""
    with tarfile.open(data / "luxun" / "luxun.tar.gz") as archive:
        members = filter(None, map(archive.extractfile, archive))
        return [member.read().decode() for member in members]


def recombined(
    documents: Iterable[str], megabytes: float, copies: float = 0.05, seed: int = 1
) -> Iterator[str]:
    """New documents of 4 to 40 sentences drawn from these.

    A share `copies` repeat an earlier one: half exactly, and half with a sentence added.
    """
    pieces = (piece for document in documents for piece in _SENTENCE_END.split(document))
    sentences = list(dict.fromkeys(" ".join(piece.split()) for piece in pieces if piece.strip()))
    dice, recent, size = random.Random(seed), list[str](), 0
    while size < megabytes * MB:
        if recent and (roll := dice.random()) < copies:
            text = dice.choice(recent) + (f" {dice.choice(sentences)}" if roll < copies / 2 else "")
        else:
            text = "\n\n".join(
                " ".join(dice.choices(sentences, k=_SENTENCES_A_PARAGRAPH))
                for _ in range(dice.randint(1, 10))
            )
            if len(recent) == _RECENT:
                del recent[: _RECENT // 2]
            recent.append(text)
        size += len(text.encode())
        yield text


def spliced(documents: Iterable[str], seed: int = 1) -> Iterator[str]:
    """Endless new documents, of six words at a time from these. Unlike sentences, few recur."""
    words = " ".join(documents).split()
    pieces = np.array([" ".join(words[at : at + 6]) for at in range(0, len(words), 6)], object)
    dice = np.random.default_rng(seed)
    while True:
        paragraphs = pieces[dice.integers(len(pieces), size=(dice.integers(1, 11), 13))]
        yield "\n\n".join(f"{' '.join(each)}." for each in paragraphs.tolist())


def megabytes_of(documents: Sequence[str]) -> float:
    return sum(len(text.encode()) for text in documents) / MB


def write_files(documents: Iterable[str], folder: Path, megabytes_each: float = 20) -> list[Path]:
    """Writes them as gzipped JSON Lines with `id` and `text`."""
    folder.mkdir(parents=True, exist_ok=True)
    paths: list[Path] = []
    numbered = enumerate(documents)
    while lines := _next_lines(numbered, megabytes_each * MB):
        paths.append(folder / f"{len(paths):05}.jsonl.gz")
        paths[-1].write_bytes(gzip.compress(b"".join(lines), compresslevel=1))
    return paths


def _next_lines(numbered: Iterator[tuple[int, str]], room: float) -> list[bytes]:
    lines = []
    for number, text in numbered:
        row = {"id": str(number), "text": text}
        lines.append(json.dumps(row, ensure_ascii=False).encode() + b"\n")
        room -= len(lines[-1])
        if room <= 0:
            break
    return lines
