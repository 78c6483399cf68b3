"""Where sentences start."""

import sentencex


def sentence_starts(text: str) -> list[int]:
    """The index of each sentence's first visible character.

    The English rules know abbreviations, and also end a sentence at every script's full stop,
    after any closing quotes. A blank line ends one too; a hard wrap does not.
    """
    starts, end = [], 0
    # Asking for boundaries costs a dict each. The sentences of a long text lack some blank lines.
    for visible in filter(None, map(str.lstrip, sentencex.segment("en", text))):
        start = text.index(visible[0], end)
        starts.append(start)
        end = start + len(visible)
    return starts
