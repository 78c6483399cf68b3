"""Which posts are worth a page, and the reasons for which a submission gives no document."""

from collections.abc import Iterable
from enum import StrEnum, auto
from urllib.parse import urlsplit

from danlu.recipe.sources import Source
from danlu.text.urls import host_matches, host_of
from tasks.corpus.records import Selection
from tasks.corpus.reddit.posts import Post, bare_subreddit


class LinkReason(StrEnum):
    """Why a submission is dropped. Most are, so these say nothing of a source's quality."""

    # From the post alone.
    SELF_POST = auto()
    ADULT = auto()
    EXCLUDED_SUBREDDIT = auto()
    OUTSIDE_DATES = auto()
    BAD_URL = auto()
    OUTSIDE_DOMAINS = auto()
    EXCLUDED_DOMAIN = auto()
    EXCLUDED_EXTENSION = auto()
    LOW_KARMA = auto()
    # From all the posts of its URL.
    DUPLICATE_URL = auto()
    # From its page.
    NO_PAGE = auto()
    HTTP_ERROR = auto()
    NOT_TEXT = auto()
    # From fetching.
    ROBOTS = auto()
    PRIVATE_ADDRESS = auto()
    UNREACHABLE = auto()
    TIMEOUT = auto()
    HOST_BUSY = auto()
    TOO_LARGE = auto()
    TOO_MANY_REDIRECTS = auto()


Refusal = tuple[LinkReason, str]  # with a note for a person


# What OpenWebText's link lists left out: sites and file types with little prose of their own.
# Wikipedia is here because a corpus takes it from its dump, and evaluation sets are made from it.
_DOMAINS = """
wikipedia.org wikimedia.org
reddit.com redd.it redditmedia.com reddituploads.com redditstatic.com redditgifts.com
imgur.com gfycat.com redgifs.com giphy.com tenor.com flickr.com flic.kr staticflickr.com
photobucket.com tinypic.com imageshack.us gyazo.com prnt.sc ibb.co deviantart.com 500px.com
quickmeme.com qkme.me memegenerator.net imgflip.com livememe.com 9gag.com
youtube.com youtu.be vimeo.com twitch.tv dailymotion.com liveleak.com streamable.com vine.co
tiktok.com bilibili.com youku.com soundcloud.com spotify.com bandcamp.com itunes.apple.com
twitter.com x.com twimg.com facebook.com fb.com fbcdn.net instagram.com pinterest.com
discord.gg discord.com discordapp.com
github.com githubusercontent.com google.com googleusercontent.com
ebay.com ebay.co.uk walmart.com amazon.com amazon.co.uk amzn.to etsy.com aliexpress.com
"""
_EXTENSIONS = """
png jpg jpeg gif gifv webp bmp tif tiff ico svg psd heic
mp3 wav ogg flac aac m4a wma mid mp4 m4v webm mov avi mkv flv wmv mpg mpeg 3gp swf
zip rar 7z gz tgz bz2 xz tar iso torrent exe msi dmg pkg apk deb rpm jar bin
ttf otf woff woff2 doc docx ppt pptx pps xls xlsx odt rtf epub pdf ps
txt csv xml json log sql css js py
"""

_STANDARD_DOMAINS = frozenset(_DOMAINS.split())
_STANDARD_EXTENSIONS = frozenset(_EXTENSIONS.split())


_URL_LENGTHS = range(10, 4097)


class LinkSelection:
    """Judges posts and URLs by the source's keys, as far as one alone can tell."""

    def __init__(self, source: Source) -> None:
        self._source, self._general = source, Selection.of(source)
        self._subreddits = _folded(source.subreddits)
        self._excluded_subreddits = _folded(source.exclude_subreddits)
        # Whoever names a site in `domains` wants it, whatever it is.
        standard = source.standard_exclusions and not source.domains
        self._excluded = self._general.exclude_domains | (_STANDARD_DOMAINS if standard else set())
        chosen = source.exclude_extensions
        extensions = _STANDARD_EXTENSIONS if chosen is None else chosen
        self._extensions = tuple(f".{name.lstrip('*.').lower()}" for name in extensions)

    def refusal_of_post(self, post: Post) -> Refusal | None:
        source, subreddit = self._source, (post.subreddit or "").lower()
        if post.is_self:
            return LinkReason.SELF_POST, "it is a text post, with no link"
        if post.is_adult and not source.allow_adult:
            return LinkReason.ADULT, "it is marked over_18"
        wanted = subreddit in self._subreddits or not self._subreddits
        if not wanted or subreddit in self._excluded_subreddits:
            return (
                LinkReason.EXCLUDED_SUBREDDIT,
                f"r/{post.subreddit}" if subreddit else "it has none",
            )
        if not self._general.has_date(post.date):
            return LinkReason.OUTSIDE_DATES, post.date or "it has no date"
        if source.karma == "post" and (post.karma or 0) < source.min_karma:
            score = "unknown" if post.karma is None else post.karma
            return LinkReason.LOW_KARMA, f"its score is {score} (min_karma: {source.min_karma})"
        return self.refusal_of_url(post.url or "")

    def refusal_of_url(self, url: str) -> Refusal | None:
        if len(url) not in _URL_LENGTHS or not (host := host_of(url)):
            return LinkReason.BAD_URL, "it is not a web address" if url else "it has no URL"
        if host_matches(url, self._excluded):
            return LinkReason.EXCLUDED_DOMAIN, host
        if not self._general.has_domain(url):
            return LinkReason.OUTSIDE_DOMAINS, host
        if (path := urlsplit(url).path.lower()).endswith(self._extensions):
            return LinkReason.EXCLUDED_EXTENSION, path[path.rindex(".") :]
        return None


def _folded(subreddits: Iterable[str]) -> set[str]:
    return {bare_subreddit(name.lower()) for name in subreddits}
