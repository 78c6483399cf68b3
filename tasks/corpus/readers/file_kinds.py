"""What a file's name, its path and its first bytes say about it, before any reader sees it."""

import glob
import re
from fnmatch import fnmatchcase
from string import ascii_letters

from danlu.io.compression import uncompressed_name
from danlu.io.locations import path_of
from danlu.recipe.sources import Source

_PAPERWORK = re.compile(
    r"(readme|licen[cs]e|copying|md5sums?|sha\d*sums?)"
    r"([-_.](zh|cn|en|mit|apache))*(\.(txt|md|rst|html?))?"
    r"|(dataset_infos?|dataset_dict|_success|mimetype)(\.json)?|.+\.(md5|sha\d+|cff|dtd|cdx|idx)"
    r"|cache-[\da-f]{16}(_\d+_of_\d+)?\.arrow"  # what `datasets` derives from the data beside it
)
# Pictures, sound, film, fonts, programs, arrays of numbers, style sheets and settings.
_NO_WRITING = re.compile(
    r".*\.(png|jpe?g|jfif|gif|bmp|tiff?|webp|avif|heic|ico|icns|psd|svg|eps|emf|wmf|cr2|nef|dng|dcm|p[bgp]m"
    r"|mp[34]|m4[av]|wav|pcm|flac|ogg|opus|aac|wma|amr|avi|mov|mkv|webm|wmv|flv|mpe?g|swf"
    r"|[ot]tf|ttc|woff2?|eot|exe|dll|so|dylib|o|class|pyc|wasm|npy|safetensors|onnx|gguf|pth?|ckpt"
    r"|css|js|map|ya?ml|toml|ini|lock|crc)"
)
_PICTURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF|....ftyp", re.DOTALL)


def has_no_writing(name: str, head: bytes) -> bool:
    """Whether a file is of a kind that is known to hold no writing, so that nothing is lost."""
    return bool(_NO_WRITING.fullmatch(name) or _PICTURE.match(head))


def is_excluded(location: str, member: str, source: Source) -> bool:
    """Whether `exclude` names a file: at any depth below the path or, after `./`, just below."""
    if not source.exclude:
        return False
    *folders, name = path_of(location).split("/")
    for above in path_of(source.path).split("/"):
        if folders[:1] == [above]:
            del folders[0]
    path = "/".join(["", *folders, name, *filter(None, [member]), ""]).lower()
    return any(_matches(path, each.lower().replace("\\", "/")) for each in source.exclude)


def _matches(path: str, pattern: str) -> bool:
    start = "" if pattern.startswith("./") else "*"
    whole = f"/{pattern.removeprefix('./').strip('/')}/"
    return any(fnmatchcase(path, f"{start}{form}*") for form in (whole, glob.escape(whole)))


def is_paperwork(name: str) -> bool:
    """Whether a file is about the data beside it, rather than part of it."""
    return bool(_PAPERWORK.fullmatch(name))


def asks_for_paperwork(source: Source) -> bool:
    """Whether the source's path names paperwork, as `README.md` and `repos/*/README.md` do."""
    return is_paperwork(_last_name(source))


def names_one_text_file(source: Source) -> bool:
    return bool(re.fullmatch(r"[^*?]+\.txt", _last_name(source)))


def _last_name(source: Source) -> str:
    return uncompressed_name(path_of(source.path).rpartition("/")[2]).lower()


# By content


TEXT_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".tab", ".txt", ".text", ".log",
                 ".md", ".markdown", ".xml", ".sgm", ".html", ".htm")  # fmt: skip
_SERIALISED_SUFFIXES = (".pkl", ".pickle", ".joblib", ".msgpack", ".cbor", ".bson", ".pb", ".avro")
_SERIALISED = re.compile(
    rb"\x80[\x02-\x05][\x95\]})(c]|\([ld]p0\n|SQLite format|P[4-6]\n[\d#]"
    rb"|(?:(?=.*[a-z])(?=.*\d)[A-Za-z\d+/]{64,76}\r?\n){20}"  # base64
)
_WIDE = re.compile(rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|([^\0]\0){8}|(\0[^\0]){8}")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_CONTROL_KINDS = 8


def is_serialised(suffix: str, head: bytes) -> bool:
    """Whether a file is binary data that is nearly all text, as a pickle of strings is.

    A zero byte settles it, as for git, unless the file's name says that it is text.
    """
    if suffix in _SERIALISED_SUFFIXES or _SERIALISED.match(head):
        return True
    return suffix not in TEXT_SUFFIXES and b"\0" in head and not _WIDE.match(head)


def has_binary(text: str) -> bool:
    """Whether a text has many control codes. Prose may have a stray one, or use a few as marks."""
    if "\0" not in text and "\1" not in text and "\2" not in text:  # much quicker than a search
        return False
    controls = _CONTROL.findall(text)
    return len(set(controls)) >= _CONTROL_KINDS and len(controls) > len(text) / 1000


_MARKUP = {
    "XML": r"<\?xml",
    # It opens with an element. Prose with a stray `<br />` or `<unk>` does not.
    "XML or a piece of HTML": r"<(?:!--|!doctype|[a-z][\w:.-]*(?:\s[^<>]*)?/?>).*?</[\w:.-]+>",
    "RTF": r"\{\\rtf",
    "PostScript": r"%!PS",
    "LaTeX": r"(?:%[^\n]*\s*)*+\\documentclass",
    "MIME mail": r"(?:From |[\w-]+: )[^\n]*\n(?:[^\n]+\n)*?"
    r"Content-(?:Type: multipart/|Transfer-Encoding: (?:base64|quoted-printable))",
    "a raw HTTP response": r"HTTP/\d(?:\.\d)? \d{3}[^\n]*\n[\w-]+:",
    "subtitles": r"WEBVTT\b|\d+\n\d\d:\d\d:\d\d,\d+ --> ",
}
_MARKUP_START = {
    kind: re.compile(rf"\s*+(?:{start})", re.I | re.S) for kind, start in _MARKUP.items()
}


def kind_of_markup(sample: str) -> str | None:
    """Names the markup that a file begins with, if it is of a kind that has no reader."""
    return next((kind for kind, start in _MARKUP_START.items() if start.match(sample)), None)


_BYTE_KINDS = bytes(
    ord("x" if byte > 127 else "a" if chr(byte) in ascii_letters else " " if byte == 32 else ".")
    for byte in range(256)
)
_WORD_BYTES = 6


def writing_bytes(text: str) -> int:
    """Estimates how much is words. Numbers, ids, addresses, keys and tags count for little."""
    if "\\u" in text:
        text = text.encode("raw_unicode_escape").decode("raw_unicode_escape", "ignore")
    kinds = text.encode("utf-8", "replace").translate(_BYTE_KINDS)
    return _WORD_BYTES * kinds.count(b"a a") + kinds.count(b"x")
