"""What the stage asks of a source, whether it is files of documents or Reddit's links."""

from collections import Counter
from collections.abc import Sequence

from danlu.recipe.sources import Source
from danlu.storage import Artifact, SourceFile
from danlu.storage.sources import ChecksumMemo
from tasks.core.stage import Job, Settings, Sources
from tasks.corpus import reddit
from tasks.corpus.readers import files, surveys
from tasks.corpus.records import Part


def source_files(source: Source, memo: ChecksumMemo, place: str) -> Sources:
    if source.format == "reddit":
        return reddit.source_files(source, memo, place)
    return {source.name: memo.source_files(source.path, place)}


def guess_keys(
    source: Source, found: Sequence[SourceFile], parent: Artifact | None, place: str
) -> dict[str, str]:
    """Guesses the keys that the recipe leaves open, once: later files can only be refused."""
    if source.format == "reddit":
        return {}
    known = parent.manifest.sources.get(source.name, []) if parent else []
    contents, names = {file.sha256 for file in known}, {file.name for file in known}
    new = [file for file in found if file.sha256 not in contents]
    kept = {}
    if parent and any(file.sha256 in contents or file.name in names for file in found):
        earlier = parent.manifest.settings["sources"][source.name].get("guessed", {})
        kept = {key: value for key, value in earlier.items() if surveys.is_open(source, key)}
    return kept | surveys.settle(surveys.with_guesses(source, kept), found, new, place)


def reading_settings(source: Source) -> Settings:
    """Returns all that decides which records the source's files give, and nothing else."""
    if source.format == "reddit":
        return reddit.reading_settings(source)
    return files.reading_settings(source)


def parts_of(source: Source, job: Job) -> list[Part]:
    if source.format == "reddit":
        from tasks.corpus.reddit.parts import build_parts  # `plan` should not wait for aiohttp

        return build_parts(source, job)
    return files.file_parts(source, job.sources[source.name])


def read_as(source: Source, sample: Sequence[SourceFile]) -> list[str]:
    """Names the formats and layouts that these files are read as, the commonest first."""
    if source.format == "reddit":
        return [surveys.REDDIT]
    found = Counter(surveys.describe(file, source) for file in sample)
    return [description for description, _ in found.most_common() if description]
