"""A sentence-transformers pipeline: the files beside a model that say how it embeds a sentence.

What any release of that library saves is read. It is written back under the oldest names and
keys that can express it, which every later release still reads.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    RootModel,
    ValidationError,
    model_validator,
)

from danlu.errors import InputError, suggest
from danlu.io.store import Store

INDEX = "modules.json"
SETTINGS = "config_sentence_transformers.json"
READING = "sentence_bert_config.json"  # early releases named it after the architecture
MODULE_CONFIG, MODULE_WEIGHTS = "config.json", "model.safetensors"

Mode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
Similarity = Literal["cosine", "dot", "euclidean", "manhattan"]
NORMS = {"manhattan": 1, "euclidean": 2}  # of the similarities that are distances

_MODE_FLAGS: dict[Mode, str] = {  # in the order in which their vectors are joined
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
_ACTIVATIONS = "Identity|Tanh|ReLU|GELU|SiLU|Sigmoid|LeakyReLU|ELU|Mish|Softplus"
_WIDTH = AliasChoices("word_embedding_dimension", "embedding_dimension")
_PLAIN_TEXT = {"method": "forward", "method_output_name": "last_hidden_state"}
_FIX = f"choose another model, or give a copy of its folder without {INDEX} to use the bare encoder"

Parsed = TypeVar("Parsed", bound=BaseModel)


class Module(BaseModel):
    """A stock module that follows the transformer. Its class and keys are named as theirs are."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    has_weights: ClassVar[bool] = False

    module_input_name: Literal["sentence_embedding"] = Field("sentence_embedding", exclude=True)
    module_output_name: Literal["sentence_embedding"] | None = Field(None, exclude=True)

    def config(self) -> dict[str, Any]:
        return self.model_dump()


class WeightedLayerPooling(Module):
    has_weights = True

    word_embedding_dimension: int = Field(validation_alias=_WIDTH)
    layer_start: int = 4
    num_hidden_layers: int = 12


class Pooling(Module):
    word_embedding_dimension: int = Field(validation_alias=_WIDTH)
    pooling_mode: tuple[Mode, ...] = Field(min_length=1)
    include_prompt: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_flags(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        flagged = [mode for mode, flag in _MODE_FLAGS.items() if given.get(flag)]
        modes = given.get("pooling_mode") or flagged or "mean"
        others = {key: value for key, value in given.items() if key not in _MODE_FLAGS.values()}
        return others | {"pooling_mode": [modes] if isinstance(modes, str) else modes}

    def config(self) -> dict[str, Any]:
        config = self.model_dump(exclude_defaults=True)
        if self.pooling_mode == tuple(mode for mode in _MODE_FLAGS if mode in self.pooling_mode):
            flags = {_MODE_FLAGS[mode]: True for mode in config.pop("pooling_mode")}
            return config | {_MODE_FLAGS["mean"]: False} | flags
        return config


class Dense(Module):
    has_weights = True

    in_features: int
    out_features: int
    bias: bool = True
    activation_function: str = Field(
        "torch.nn.modules.activation.Tanh",
        pattern=rf"^torch\.nn\.(modules\.\w+\.)?({_ACTIVATIONS})$",
    )
    use_residual: bool = False

    def config(self) -> dict[str, Any]:
        return self.model_dump(exclude=None if self.use_residual else {"use_residual"})


class LayerNorm(Module):
    has_weights = True

    dimension: int


class Normalize(Module):
    pass


class Dropout(Module):
    dropout: float = 0.2


_MODULES = {each.__name__: each for each in Module.__subclasses__()}


class _Entry(BaseModel):
    type: str
    path: str = Field(pattern=r"^(\w[\w.-]*)?$")

    @property
    def kind(self) -> str:
        is_stock = self.type.startswith("sentence_transformers.")
        return self.type.rpartition(".")[2] if is_stock else ""


class _Settings(BaseModel):
    prompts: dict[str, str | None] | None = None
    default_prompt_name: str | None = None
    similarity_fn_name: Similarity | None = None
    truncate_dim: int | None = Field(None, ge=1)


class _Reading(BaseModel):
    model_config = ConfigDict(extra="allow")

    max_seq_length: int | None = Field(None, ge=1)
    do_lower_case: bool = False
    transformer_task: Literal["feature-extraction"] = "feature-extraction"
    module_output_name: Literal["token_embeddings"] = "token_embeddings"
    modality_config: dict[Literal["text"], dict[str, str]] = {"text": _PLAIN_TEXT}
    unpad_inputs: bool | None = None  # a matter of speed

    @model_validator(mode="after")
    def _nothing_else(self) -> Self:
        if others := [key for key, value in (self.model_extra or {}).items() if value]:
            raise ValueError(f"it sets `{others[0]}`")
        if self.modality_config != {"text": _PLAIN_TEXT}:
            raise ValueError("it sets `modality_config`")
        return self


@dataclass(frozen=True)
class Pipeline:
    """With no modules, it stands for a model that has no pipeline."""

    modules: dict[str, Module] = field(default_factory=dict)  # by their folders, in order
    max_length: int | None = None
    lower_case: bool = False
    prompts: dict[str, str] = field(default_factory=dict)
    default_prompt: str | None = None  # its name
    similarity: Similarity = "cosine"
    truncate_dim: int | None = None

    def __bool__(self) -> bool:
        return bool(self.modules)

    def __str__(self) -> str:
        return ", ".join(
            f"{'+'.join(each.pooling_mode)} pooling"
            if isinstance(each, Pooling)
            else type(each).__name__
            for each in self.modules.values()
        )

    @property
    def dimensions(self) -> int:
        """Of a sentence's vector."""
        width = 0
        for module in self.modules.values():
            if isinstance(module, Pooling):
                width = module.word_embedding_dimension * len(module.pooling_mode)
            elif isinstance(module, Dense):
                width = module.out_features
        return min(width, self.truncate_dim or width)

    def prompt(self, name: str | None = None) -> str:
        """The text that goes before each sentence: the default, unless one is named."""
        if (name := name or self.default_prompt) is None:
            return ""
        if name not in self.prompts:
            fix = suggest(name, self.prompts) or "it has none: give the text itself with --prompt"
            raise InputError(f"the model has no prompt named `{name}`", "--prompt-name", fix)
        return self.prompts[name]

    def write(self, folder: Store) -> None:
        """All but the modules' weights, into a folder that holds the model itself."""
        kinds = {path: type(module).__name__ for path, module in self.modules.items()}
        index = [
            {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for n, (path, kind) in enumerate(({"": "Transformer"} | kinds).items())
        ]
        folder.write_json(INDEX, index)
        for path, module in self.modules.items():
            folder.write_json(f"{path}/{MODULE_CONFIG}", module.config())
        reading = {"max_seq_length": self.max_length, "do_lower_case": self.lower_case}
        settings = {
            "similarity_fn_name": self.similarity,
            "prompts": self.prompts,
            "default_prompt_name": self.default_prompt,
            "truncate_dim": self.truncate_dim,
        }
        for name, given in ((READING, reading), (SETTINGS, settings)):
            folder.write_json(name, {key: value for key, value in given.items() if value})


def module_folders(model: Store, place: str = "") -> list[str]:
    """The transformer's, which is mostly "", then each module's. Refuses what cannot be run."""
    if not model.exists(INDEX):
        return [""]
    entries = _parse(RootModel[list[_Entry]], model, INDEX, place).root
    for entry in entries:
        if entry.kind not in ("Transformer", *_MODULES):
            raise InputError(f"Danlu cannot run the model's module `{entry.type}`", place, _FIX)
    kinds, folders = " ".join(each.kind for each in entries), [each.path for each in entries]
    order = r"Transformer(( WeightedLayerPooling)? Pooling( (Dense|LayerNorm|Normalize|Dropout))*)?"
    if not re.fullmatch(order, kinds) or len(set(folders)) < len(folders):
        raise InputError(f"Danlu cannot run the modules `{kinds}` as they are listed", place, _FIX)
    return folders


def read_pipeline(model: Store, place: str = "") -> Pipeline:
    home, *folders = module_folders(model, place)
    if not folders:  # a plain model, or a cross-encoder: it makes no vector of a sentence
        return Pipeline()
    _, *entries = _parse(RootModel[list[_Entry]], model, INDEX, place).root
    name = next(filter(_is_reading, sorted(model.names(home))), READING)
    reading = _parse(_Reading, model, f"{home}/{name}".lstrip("/"), place)
    settings = _parse(_Settings, model, SETTINGS, place)
    prompts = {name: text or "" for name, text in (settings.prompts or {}).items()}
    if settings.default_prompt_name not in (None, *prompts):
        cause = f"the model's default prompt, `{settings.default_prompt_name}`, is not defined"
        raise InputError(cause, place, f"add it to `prompts` in {SETTINGS}")
    return Pipeline(
        {
            each.path: _parse(_MODULES[each.kind], model, f"{each.path}/{MODULE_CONFIG}", place)
            for each in entries
        },
        reading.max_seq_length,
        reading.do_lower_case,
        prompts,
        settings.default_prompt_name,
        settings.similarity_fn_name or "cosine",
        settings.truncate_dim,
    )


def numbered(modules: Iterable[Module]) -> dict[str, Module]:
    """By the folders that sentence-transformers would give them."""
    return {f"{n}_{type(module).__name__}": module for n, module in enumerate(modules, 1)}


def _is_reading(name: str) -> bool:
    return bool(re.fullmatch(r"sentence_[\w-]+_config\.json", name))


def _parse(keys: type[Parsed], model: Store, path: str, place: str) -> Parsed:
    try:
        return keys.model_validate_json(model.read(path) if model.exists(path) else "{}")
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] == "missing":
            detail = f"`{key}` is missing"
        else:
            detail = f"`{key}` is {first['input']!r:.80}" if key else first["msg"]
        cause = f"Danlu cannot run what the model's {path} describes: {detail}"
        raise InputError(cause, place, _FIX) from None
