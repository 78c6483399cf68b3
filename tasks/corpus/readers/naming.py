"""What the names of files, and the way a source's path names them, say about their content."""

import glob
import re
from fnmatch import fnmatchcase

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
    """Whether nothing is lost when a file is not read. Of an unknown kind, that is not known."""
    return bool(_NO_WRITING.fullmatch(name) or _PICTURE.match(head))


def is_excluded(location: str, member: str, source: Source) -> bool:
    """A pattern matches at any depth below the source's path or, after `./`, just below it."""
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
    """As `README.md` and `repos/*/README.md` do."""
    return is_paperwork(_last_name(source))


def names_one_text_file(source: Source) -> bool:
    return bool(re.fullmatch(r"[^*?]+\.txt", _last_name(source)))


def _last_name(source: Source) -> str:
    return uncompressed_name(path_of(source.path).rpartition("/")[2]).lower()
