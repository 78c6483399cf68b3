"""Unpacks a file into entries: the file itself, or the members of an archive."""

import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import SEEK_END
from pathlib import PurePosixPath
from typing import IO

from danlu.errors import InputError
from danlu.io.compression import (
    BLOCK_BYTES,
    Stream,
    Unpacker,
    blocks_of,
    checked_stream,
    refusing_damage,
    uncompressed_name,
)
from danlu.io.decoding import decode_blocks, encoding_of, is_binary, is_longer, split_lines
from danlu.io.locations import path_of
from danlu.io.store import open_location
from danlu.recipe.sources import Source
from tasks.corpus.readers.file_kinds import is_excluded, is_serialised

# What the operating system left in an archive, as opposed to what its maker put there.
_LITTER = re.compile(r"(^|/)(__MACOSX/|\.git/|\._|\.DS_Store$|Thumbs\.db$|desktop\.ini$)")
_OFFICE_FILES = (".docx", ".docm", ".dotx", ".xlsx", ".xlsm", ".xlsb", ".pptx", ".pptm", ".ppsx",
                 ".odt", ".ods", ".odp", ".pages", ".numbers", ".key", ".xps", ".ofd")  # fmt: skip
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1  # flags of a zip member


@dataclass(frozen=True)
class Entry:
    """One file to read, from its start. It can be read only once, but its head many times."""

    source: Source
    location: str
    stream: Stream
    member: str = ""  # its path inside the archive, if it is in one
    layers: tuple[str, ...] = ()  # compression and archives around it, outermost first
    opened: ExitStack = field(default_factory=ExitStack, init=False)  # closed when it is left
    _copies: list[IO[bytes]] = field(default_factory=list, init=False)

    @property
    def place(self) -> str:
        return f"{self.location}: {self.member}" if self.member else self.location

    @cached_property
    def name(self) -> str:
        """Its name in lower case, without its folder or a suffix of compression."""
        return uncompressed_name((self.member or path_of(self.location)).rpartition("/")[2]).lower()

    @cached_property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @cached_property
    def head(self) -> bytes:
        return self.stream.peek(BLOCK_BYTES)

    @property
    def fits_in_head(self) -> bool:
        return len(self.head) < BLOCK_BYTES

    @cached_property
    def is_binary(self) -> bool:
        wide = "16" in (self.source.encoding or "") or "32" in (self.source.encoding or "")
        if self.head.startswith(b"%PDF-") or (not wide and is_binary(self.head)):
            return True
        is_open = self.source.format == "auto" and not wide
        return is_open and is_serialised(self.suffix, self.head)

    @cached_property
    def encoding(self) -> str:
        return encoding_of(self.head, self.place, self.source.encoding)

    @cached_property
    def sample(self) -> str:
        """The head as text. It is empty for a binary file."""
        if self.is_binary:
            return ""
        return "".join(decode_blocks([self.head], self.place, self.encoding))

    @cached_property
    def sample_lines(self) -> list[str]:
        """The lines that the head holds whole."""
        lines = self.sample.split("\n")
        return lines if self.fits_in_head else lines[:-1]

    def blocks(self) -> Iterator[str]:
        return decode_blocks(blocks_of(self.stream), self.place, self.source.encoding)

    def lines(self) -> Iterator[str | None]:
        """Yields its lines, with None for one that is past the limit on a record's size."""
        return split_lines(self.blocks(), self.source.max_record_bytes)

    def text(self) -> str | None:
        """Reads all of it, or returns None if that is past the limit on a record's size."""
        limit, pieces, length = self.source.max_record_bytes, [], 0
        for block in self.blocks():
            pieces.append(block)
            if (length := length + len(block)) > limit:
                return None
        text = "".join(pieces)
        return None if is_longer(text, limit) else text

    def seekable(self) -> IO[bytes]:
        """Opens it for a format whose index comes last, through a temporary file if packed."""
        if not self._copies:
            copy = tempfile.TemporaryFile() if self.layers else open_location(self.location)  # noqa: SIM115
            self._copies.append(self.opened.enter_context(copy))
            if self.layers:
                shutil.copyfileobj(self.stream, copy)
        self._copies[0].seek(0)
        return self._copies[0]

    def size(self) -> int:
        """Returns its unpacked size. Nothing more can be read from its stream afterwards."""
        if self._copies and not self.layers:
            return self._copies[0].seek(0, SEEK_END)
        self.stream.read_to_end()
        return self.stream.tell()

    def taken_share(self) -> float:
        """Returns the share that a reader took in before it ended. Its stream is then spent."""
        return 1 if self._copies else self.stream.tell() / max(self.size(), 1)


def entries_of(location: str, source: Source) -> Generator[Entry, None, None]:
    """Yields a file's entries. Nothing is extracted to disk, so a member's path leads nowhere."""
    with open_location(location, seekable=False) as file:
        yield from entries_in(file, location, source)


def entries_in(file: IO[bytes], location: str, source: Source) -> Generator[Entry, None, None]:
    unpacker = Unpacker(file, source.max_expansion)
    yield from _unpack(Entry(source, location, unpacker.stored), unpacker)


def _unpack(packed: Entry, unpacker: Unpacker) -> Iterator[Entry]:
    if is_excluded(packed.location, packed.member, packed.source):  # it may well be damaged
        yield packed
        return
    stream, layers = unpacker.decompress(packed.stream, packed.place, packed.layers)
    entry = replace(packed, stream=stream, layers=layers)
    if entry.head.startswith((b"PK\x03\x04", b"PK\x05\x06")) and entry.suffix not in _OFFICE_FILES:
        archive, members = "zip", _zip_members(entry, unpacker)
    elif _is_tar(entry):
        archive, members = "tar", _tar_members(entry, unpacker)
    else:
        with entry.opened:
            yield entry
        if layers:
            stream.read_to_end()
        return
    for name, content in members:
        if not _LITTER.search(name):
            path = f"{entry.member}/{name}" if entry.member else name
            member = replace(entry, stream=content, member=path, layers=(*layers, archive))
            yield from _unpack(member, unpacker)


def _is_tar(entry: Entry) -> bool:
    with suppress(tarfile.HeaderError):
        return bool(tarfile.TarInfo.frombuf(entry.head[:512], "utf-8", "replace"))
    return entry.head[257:263] in (b"ustar\x00", b"ustar ") and b"\x00" in entry.head[:257]


class _CheckedMember(tarfile.TarInfo):
    """Left alone, tarfile takes a missing or damaged header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_CheckedMember":
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if str(error) == "end of file header":
                raise
            raise tarfile.ReadError(f"tar: {error}") from None


def _tar_members(entry: Entry, unpacker: Unpacker) -> Iterator[tuple[str, Stream]]:
    with (
        refusing_damage(entry.place),
        tarfile.open(
            fileobj=entry.stream, mode="r|", tarinfo=_CheckedMember, encoding="utf-8"
        ) as archive,
    ):
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # or it keeps every header
            if member.isfile():
                name = _member_name(member.name.encode("utf-8", "surrogateescape"))
                if member.issparse():
                    unpacker.admit(0, member.size, entry.place)
                yield name, checked_stream(blocks_of(archive.extractfile(member)), entry.place)
    entry.stream.read_to_end()


def _zip_members(entry: Entry, unpacker: Unpacker) -> Iterator[tuple[str, Stream]]:
    with entry.opened, refusing_damage(entry.place), zipfile.ZipFile(entry.seekable()) as archive:
        members = sorted(archive.infolist(), key=lambda member: member.header_offset)
        # One inside another file has been counted as that was read.
        packed = 0 if entry.layers else archive.start_dir
        unpacker.admit(packed, sum(member.file_size for member in members), entry.place)
        for member in members:
            if member.is_dir():
                continue
            name = member.filename
            if not member.flag_bits & _UTF8_NAME:
                name = _member_name(name.encode("cp437"))
            if member.flag_bits & _ENCRYPTED:
                raise InputError(f"{name} is encrypted", entry.place, "unpack the archive first")
            try:
                content = archive.open(member)
            except NotImplementedError as error:  # Deflate64, which Windows uses for large files
                raise InputError(f"{name}: {error}", entry.place, "unpack it first") from None
            with content:
                yield name, checked_stream(blocks_of(content), entry.place)


def _member_name(name: bytes) -> str:
    """Archives made on Chinese Windows name their members in GBK or Big5, and do not say so."""
    try:
        encoding = encoding_of(name, "")
    except InputError:
        encoding = "utf-8"
    return name.decode(encoding, "backslashreplace").removeprefix("./")
