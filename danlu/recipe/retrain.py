"""The settings of a retrain: when it runs, its drift gate, its training and its verdict."""

import re
from datetime import datetime
from typing import Any, Literal
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from danlu.errors import suggest
from danlu.recipe.base import Amount, Gate, Section, Share


class Trial(Section):
    """How a challenger is compared with the champion. A change here trains nothing again."""

    seeds: int = Field(3, ge=1, le=100)
    """Sets of masks for held-out text, and runs of each task that has no `seeds` of its own."""
    max_bytes: Amount | None = None
    """The most held-out text to score, of the new and of the old: by default 100KB on the CPU
    and 2MB on GPUs."""
    min_examples: int = Field(10, ge=2)
    """With fewer held-out passages of new text, the verdict is `cannot tell`."""
    min_gain: float = Field(0.1, ge=0)
    """The least gain that counts as better: in percent of a loss, or in points of a score."""
    max_forgetting: float = Field(2, ge=0)
    """By how many percent the loss on old held-out text may rise."""
    max_task_drop: float = Field(1, ge=0)
    """By how many points the main score of a task may fall."""


class Retrain(Section):
    """What `danlu retrain` and a schedule do when text arrives."""

    start: Literal["champion", "afresh"] = "champion"
    """Whether to continue from the champion, or to train on the whole corpus as `pretrain` says."""
    min_new_bytes: Amount = 50_000
    """With less training text that the champion has not seen, the retrain waits for more."""
    old_share: float = Field(0.3, ge=0, lt=1)
    """When continuing, the share of tokens that come from text that the champion has seen."""
    epochs: float | None = Field(None, gt=0)
    """When continuing, passes over the new text. By default as many as the budget of `pretrain`
    would give the whole corpus, up to 3."""
    learning_rate: float | None = Field(None, gt=0)
    """When continuing, the peak rate. By default that of `pretrain`, or a quarter of it if
    that starts from nothing."""
    verdict: Trial = Field(default_factory=Trial)
    webhook_variable: str = "DANLU_WEBHOOK_URL"
    """The environment variable that holds a URL to tell of verdicts and failures."""

    @field_validator("webhook_variable")
    @classmethod
    def _require_variable(cls, given: str) -> str:
        if not re.fullmatch(r"[A-Za-z_]\w*", given, re.ASCII):
            raise ValueError("give the name of an environment variable, and put the URL in that")
        return given


class DriftGate(Gate):
    """Thresholds on the text that a retrain finds, against the last accepted corpus."""

    enabled: bool = True
    """With false, the checks below are skipped, and the text becomes what later text is held to."""
    max_growth: float = Field(5, gt=0)
    """How many times larger than the corpus the new text may be. A corpus counts as 5MB or more."""
    max_lost_share: Share = 0.5
    """The largest share of a source's documents that may have gone."""
    max_source_shift: Share = 0.5
    """The largest share of the corpus's text that may move from some sources to others."""
    max_language_shift: Share = 0.3
    """The same for the languages of a source's new documents, against its earlier ones."""
    max_length_ratio: float = Field(6, ge=1)
    """How many times longer or shorter a source's new documents may be on average."""
    max_drop_rise: Share = 0.3
    """How far the share of a source's records that are dropped may rise, among its new ones."""
    min_tokenizer_fit: float = Field(0.7, ge=0)
    """The bytes that a known token covers in new text, as a share of those in earlier text."""
    max_formulaic_rise: Share = 0.25
    """How far the share of text that is spun or generated from new templates may rise."""
    max_scrambled_rise: Share = 0.25
    """The same for text whose words are in no order."""


_FIELDS = 5
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_FORM = "give minute, hour, day, month and weekday, such as `0 3 1 * *`, or `@monthly`"


class Schedule(Section):
    cron: str
    """Minute, hour, day, month and weekday; or `@hourly`, `@daily`, `@weekly`, `@monthly` or
    `@yearly`."""
    timezone: str = "UTC"
    """The zone that the times are in, such as Asia/Shanghai."""

    @model_validator(mode="wrap")
    @classmethod
    def _from_one_line(cls, given: Any, validate: Any) -> Any:
        """The zone may follow the times, or precede them as `CRON_TZ=`."""
        if not isinstance(given, str):
            return validate(given)
        words, zone = given.split(), {}
        if words and words[0].startswith(("CRON_TZ=", "TZ=")):
            zone = {"timezone": words.pop(0).partition("=")[2]}
        elif len(words) == (2 if "@" in given else _FIELDS + 1) and words[-1][0].isalpha():
            zone = {"timezone": words.pop()}
        return validate({"cron": " ".join(words)} | zone)

    @field_validator("cron")
    @classmethod
    def _require_times(cls, given: str) -> str:
        from cronsim import CronSim, CronSimError

        cron = _SHORTHANDS.get(given.strip().lower(), " ".join(given.split()))
        if len(cron.split()) != _FIELDS:
            raise ValueError(f"`{given:.60}` is not a cron line: {_FORM}")
        try:
            CronSim(cron, datetime.now())
        except CronSimError as error:
            raise ValueError(f"`{given:.60}` has a {str(error).lower()}: {_FORM}") from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _require_zone(cls, given: str) -> str:
        if given not in (zones := available_timezones()):
            nearest = suggest(given, zones)
            fix = nearest if nearest.endswith("?") else "give one such as Asia/Shanghai"
            raise ValueError(f"`{given:.60}` is not a time zone: {fix}")
        return given
