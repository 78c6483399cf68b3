"""Where sentences start."""

import sentencex


def sentence_starts(text: str) -> list[int]:
    """The index of each sentence's first visible character.

    The English rules know abbreviations, and also end a sentence at every script's full stop,
    after any closing quotes. A blank line ends one too; a hard wrap does not.
    """
    starts = []
    for sentence in sentencex.get_sentence_boundaries("en", text):
        if visible := sentence["text"].lstrip():
            starts.append(sentence["start_index"] + len(sentence["text"]) - len(visible))
    return starts
