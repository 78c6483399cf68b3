"""The README of an exported encoder."""

from ray_train.launcher import Json

_CARD = """\
---
library_name: sentence-transformers
pipeline_tag: sentence-similarity
---

# A sentence encoder made by Danlu

It pools by {pooling}, reads up to {max_length} tokens, and gives {dimensions} dimensions.
Compare its vectors by cosine.

```python
from sentence_transformers import SentenceTransformer

vectors = SentenceTransformer("PATH").encode(["A first sentence.", "And a second."])
```

- Calibration: {calibration}
- Sentences: `{fitted_on}`

## Diagnostics

`diagnostics.json` holds the figures behind these plots.
"""


def model_card(metrics: Json, plots: list[str]) -> bytes:
    pooling = (
        "its model's own modules" if metrics["pooling"] == "own" else f"`{metrics['pooling']}`"
    )
    fitted_on = metrics["fitted_on"].replace("`", "'")
    text = _CARD.format_map(metrics | {"pooling": pooling, "fitted_on": fitted_on})
    return "".join([text, *(f"\n![{path}]({path})\n" for path in plots)]).encode()
