"""A drift artifact: how a corpus's new text differs from the last accepted corpus."""

from danlu.kinds import Kind
from danlu.storage import Registry


class Drift(Kind):
    corpus: str = ""  # refs
    baseline: str = ""

    is_judgement = True
    key_figure = "corpus", "of {}"


def drift_passed(workspace: Registry, name: str, least_version: int = 1) -> dict[str, bool]:
    """The drift gate's latest word on each corpus that it has judged, by fingerprint."""
    words = sorted(
        (each.judgement.created, each.manifest.inputs["corpus"].fingerprint, each.judgement.passed)
        for each in workspace.history("drift", name)
        if each.judgement and each.manifest.stage_version >= least_version
    )
    return {corpus: passed for _, corpus, passed in words}
