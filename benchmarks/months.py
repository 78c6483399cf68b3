"""Months of text for a line to retrain on: real ones, and the kinds of junk that reach an inbox."""

import gzip
import json
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

_ADVERT = (
    ("Hurry and grab", "Tap today for", "Why wait for", "Members always get", "Reply to unlock"),
    ("top rated", "risk free", "hand picked", "world class", "half price", "limited edition"),
    ("slot spins", "cash advances", "herbal capsules", "trading robots", "luxury perfumes"),
    ("from {} dlrs", "at {} pct off", "in {} minutes"),
    ("with free delivery.", "until midnight.", "and thank us later.", "without any paperwork."),
)
_CHINESE_ADVERT = (
    ("马上扫码抢购", "限时免费体验", "老板亏本清仓", "会员专享特价", "添加客服领取"),
    ("原装进口", "祖传秘制", "明星同款", "官方认证", "纯天然"),
    ("养生茶，", "理财课程，", "美白面膜，", "智能手表，", "游戏礼包，"),
    ("仅售{}元，", "最后{}件，", "已有{}人下单，"),
    ("全国包邮。", "假一赔十。", "错过再等一年。", "无效全额退款。"),
)


def field(path: Path, key: str) -> list[str]:
    """Of each record of gzipped JSON Lines."""
    return [json.loads(line)[key] for line in gzip.decompress(path.read_bytes()).splitlines()]


def reuters(data: Path, month: str) -> list[str]:
    return field(data / f"reuters-monthly/1987-{month}.jsonl.gz", "text")


def earnings_notes(stories: Sequence[str]) -> list[str]:
    """Real, and nearly all template: "Shr 34 cts vs 1.19 dlrs"."""
    return [text for text in stories if len(re.findall(r"\bvs\b", text)) > 1]


def chinese_wikipedia(data: Path) -> list[str]:
    articles = json.loads(gzip.decompress((data / "cmrc2018/cmrc2018_dev.json.gz").read_bytes()))
    return [each["context"] for article in articles["data"] for each in article["paragraphs"]]


def adverts(count: int, chinese: bool = False) -> list[str]:
    dice = random.Random(1)
    slots, space, lengths = (_CHINESE_ADVERT, "", (9, 22)) if chinese else (_ADVERT, " ", (4, 11))

    def sentence() -> str:
        return space.join(map(dice.choice, slots)).format(dice.randint(2, 999))

    return [space.join(sentence() for _ in range(dice.randrange(*lengths))) for _ in range(count)]


def listings(count: int, stories: Sequence[str]) -> list[str]:
    """One template, filled with thousands of the stories' own names."""
    dice = random.Random(2)
    names = sorted({name for text in stories for name in re.findall(r"[A-Z][a-z]{3,}", text)})

    def line() -> str:
        return (
            f"For sale in {dice.choice(names)}: a {dice.randint(1975, 1987)} {dice.choice(names)} "
            f"saloon with {dice.randint(5, 190)},000 miles on the clock, {dice.randint(1, 5)} "
            f"owners, asking {dice.randint(300, 9000)} dlrs. Ask for {dice.choice(names)}."
        )

    return [" ".join(line() for _ in range(dice.randint(3, 7))) for _ in range(count)]


def spun(count: int, stories: Sequence[str], originals: int = 10) -> list[str]:
    """A few stories, with each long word swapped at random among three."""
    dice = random.Random(3)
    sources = [words for text in stories if 80 < len(words := text.split()) < 200][:originals]
    vocabulary = sorted({word for text in stories for word in re.findall("[a-z]{5,}", text)})
    long_words = sorted({word for words in sources for word in words if len(word) > 4})
    swaps = {word: [word, *dice.sample(vocabulary, 2)] for word in long_words}
    return [
        " ".join(dice.choice(swaps.get(word, [word])) for word in dice.choice(sources))
        for _ in range(count)
    ]


def shuffled(words: Sequence[str], space: str) -> str:
    return space.join(random.Random(space.join(words)).sample(words, len(words)))


def interleaved(first: Sequence[str], second: Sequence[str]) -> Iterator[str]:
    for pair in zip(first, second, strict=False):
        yield from pair
