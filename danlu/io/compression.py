"""Files read through their compression, which is known by content and never by name."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import zstandard

from danlu.errors import InputError
from danlu.io.store import open_location

MAX_EXPANSION = 250
FREE_BYTES = 64 * 10**6  # what any file may unpack to, however small it is
MAX_LAYERS = 4  # of compression and archives, one inside another
SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd")
BLOCK_BYTES = 1 << 18
_PIECE_BYTES = 2048  # small, since one byte of zstd can stand for 32,768

_DAMAGE = (
    EOFError,
    OSError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    zstandard.ZstdError,
)


@contextmanager
def refusing_damage(place: str, *others: type[Exception]) -> Iterator[None]:
    """Reports the errors of a truncated or corrupt file as bad input."""
    damage: tuple[type[Exception], ...] = _DAMAGE + others
    try:
        yield
    except damage as error:
        if getattr(error, "errno", None):  # the disk or the network failed, not the file
            raise
        cause = f"the file is truncated or corrupt ({error})"
        raise InputError(cause, place, "download or copy it again") from None


class Stream(io.BufferedIOBase):
    """A forward-only stream of blocks, in which a reader can look ahead as far as it likes."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._ahead, self._offset = blocks, bytearray(), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or fewer only at the end."""
        while len(self._ahead) < size and (block := next(self._blocks, None)) is not None:
            self._ahead += block
        return bytes(memoryview(self._ahead)[:size])

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(BLOCK_BYTES), b""))
        data = self.peek(size)
        del self._ahead[:size]
        self._offset += len(data)
        return data

    def readline(self, size: int | None = -1) -> bytes:
        """For headers: a line longer than a block comes in pieces."""
        size = BLOCK_BYTES if size is None or size < 0 else min(size, BLOCK_BYTES)
        if b"\n" not in self._ahead:
            self.peek(size)
        return self.read(self._ahead.find(b"\n", 0, size) + 1 or size)

    def read_to_end(self) -> None:
        """Checksums come last: a file is known to be whole only when all of it has been read."""
        while self.read(BLOCK_BYTES):
            pass


def blocks_of(stream: Any) -> Iterator[bytes]:
    return iter(lambda: stream.read(BLOCK_BYTES), b"")


def checked_stream(blocks: Iterator[bytes], place: str) -> Stream:
    """Makes a stream that reports damage as such, whichever parser happens to be reading."""

    def checked() -> Iterator[bytes]:
        with refusing_damage(place):
            yield from blocks

    return Stream(checked())


# The libraries' own file readers would give a shorter file without a word: zstd's when a frame is
# cut short, and bzip2's and xz's when a stream after the first is damaged.


def _joined_streams(stream: Stream, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    rest = b""
    while data := rest or stream.read(_PIECE_BYTES):
        if not (data := data.lstrip(b"\0")):  # padding
            rest = b""
            continue
        decompressor = new_decompressor()
        while not decompressor.eof:
            if decompressor.needs_input and not (data := data or stream.read(_PIECE_BYTES)):
                raise EOFError("it ends in the middle of a compressed stream")
            yield decompressor.decompress(data, BLOCK_BYTES)
            data = b""
        rest = decompressor.unused_data


def _zstd_blocks(stream: Stream) -> Iterator[bytes]:
    decompressor = zstandard.ZstdDecompressor(max_window_size=2**31)
    frame = None
    while piece := stream.read(_PIECE_BYTES):
        while piece:
            frame = frame or decompressor.decompressobj()
            yield frame.decompress(piece)
            piece, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError("it ends in the middle of a zstd frame")


_CODECS: dict[str, tuple[bytes, Callable[[Any], Iterator[bytes]]]] = {
    "gzip": (rb"\x1f\x8b", lambda stream: blocks_of(gzip.GzipFile(fileobj=stream, mode="rb"))),
    "bzip2": (
        rb"BZh[1-9](1AY|\x17rE|$)",
        lambda stream: _joined_streams(stream, bz2.BZ2Decompressor),
    ),
    "xz": (rb"\xfd7zXZ", lambda stream: _joined_streams(stream, lzma.LZMADecompressor)),
    "zstd": (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _zstd_blocks),
}


class Unpacker:
    """Unpacks one file and all that is inside it, and stops when that grows out of proportion."""

    def __init__(self, file: IO[bytes] | Stream, max_expansion: int = MAX_EXPANSION) -> None:
        self.stored = Stream(blocks_of(file))
        self._max_expansion, self._unpacked_bytes, self._indexed_bytes = max_expansion, 0, 0

    def admit(self, packed_bytes: int, unpacked_bytes: int, place: str) -> None:
        """Judges a file whose index states its sizes, as in zip, before any of it is read."""
        self._indexed_bytes = max(self._indexed_bytes, packed_bytes)
        self._count(unpacked_bytes, place)

    def _unpacked(self, blocks: Iterator[bytes], place: str) -> Iterator[bytes]:
        # Blocks that are out of proportion wait here. So a bomb is refused at the speed of
        # decompression, and not after millions of its records have been parsed.
        held: list[bytes] = []
        for block in blocks:
            held.append(block)
            if self._count(len(block), place):
                yield from held
                held = []
        yield from held

    def decompress(
        self, stream: Stream, place: str, layers: tuple[str, ...] = ()
    ) -> tuple[Stream, tuple[str, ...]]:
        """Returns the content, and the names of the layers around it, outermost first."""
        if len(layers) > MAX_LAYERS:
            cause = f"compression and archives are nested past the limit of {MAX_LAYERS} layers"
            raise InputError(cause, place, "unpack the outer ones")
        for codec, (magic, blocks) in _CODECS.items():
            if re.match(magic, stream.peek(8)):
                inner = checked_stream(self._unpacked(blocks(stream), place), place)
                return self.decompress(inner, place, (*layers, codec))
        return stream, layers

    def _count(self, size: int, place: str) -> bool:
        """Counts unpacked bytes, and tells whether they are in proportion to those read."""
        self._unpacked_bytes += size
        allowed = self._max_expansion * max(self.stored.tell(), self._indexed_bytes)
        if self._unpacked_bytes > max(allowed, FREE_BYTES):
            cause = f"the file unpacks to over the limit of {self._max_expansion} times its size"
            raise InputError(cause, place, "if that is as it should be, raise `max_expansion`")
        return self._unpacked_bytes <= allowed


@contextmanager
def open_decompressed(location: str, max_expansion: int = MAX_EXPANSION) -> Iterator[Stream]:
    """Opens a file at a path or a URL, compressed or not. Damage raises InputError."""
    with open_location(location, seekable=False) as file:
        unpacker = Unpacker(file, max_expansion)
        yield unpacker.decompress(unpacker.stored, location)[0]


def uncompressed_name(name: str) -> str:
    while name.lower().endswith(SUFFIXES):
        name = name.rpartition(".")[0]
    return name
