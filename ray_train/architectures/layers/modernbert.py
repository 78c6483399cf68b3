"""ModernBERT's layers. The sum that runs through them stays in fp32: it would overflow in fp16."""

import torch
from torch import Tensor, nn

from ray_train.architectures.layers.attention import Rows
from ray_train.architectures.layers.models import WEIGHT_SPREAD, Encoding, MaskedTokens, TokenHead
from ray_train.architectures.layers.operations import Linear, compilable, dropout, word_embedding
from ray_train.architectures.layers.rotary import RotaryAttention
from ray_train.architectures.layers.transformer import ACTIVATIONS, Layers
from ray_train.architectures.shape import Shape, rotary_of
from ray_train.data.batch import Batch

_OUTPUTS = ("attention_output.weight", "contract.weight", "head.dense.weight")


def _norm(shape: Shape) -> nn.LayerNorm:
    return nn.LayerNorm(shape.hidden_size, shape.norm_epsilon, bias=False)


class _Block(nn.Module):
    def __init__(self, shape: Shape, is_first: bool) -> None:
        super().__init__()
        width, self.activation = shape.hidden_size, ACTIVATIONS[shape.activation]
        self.attention_norm = nn.Identity() if is_first else _norm(shape)
        self.qkv = Linear(width, 3 * width, bias=False)
        self.attention_output = Linear(width, width, bias=False)
        self.feed_forward_norm = _norm(shape)
        self.expand = Linear(width, 2 * shape.feed_forward_size, bias=False)
        self.contract = Linear(shape.feed_forward_size, width, bias=False)

    def forward(
        self, states: Tensor, attend: RotaryAttention, rate: float, wanted: Tensor | None
    ) -> Tensor:
        mixed = attend(self.qkv(self.attention_norm(states)))
        if wanted is not None:  # from here on, no row reads another
            states, mixed = states.index_select(0, wanted), mixed.index_select(0, wanted)
        return self._after_attention(states, mixed, rate)

    @compilable
    def _after_attention(self, states: Tensor, mixed: Tensor, rate: float) -> Tensor:
        states = states + dropout(self.attention_output(mixed), rate)
        opening, gate = self.expand(self.feed_forward_norm(states)).chunk(2, -1)
        return states + self.contract(self.activation(opening) * gate)


class _Stack(Layers):
    def __init__(self, shape: Shape, dropout_rate: float) -> None:
        super().__init__(shape, dropout_rate)
        self.norm = _norm(shape)
        self.blocks = nn.ModuleList(_Block(shape, n == 0) for n in range(shape.layers))
        self.final_norm = _norm(shape)
        self.in_windows = True

    def forward(self, words: Tensor, rows: Rows, wanted: Tensor | None) -> Tensor:
        rotary, heads = rotary_of(self.shape), (self.shape.heads, self.shape.head_size)
        far = RotaryAttention.of(rows, heads, rotary.global_base)
        near = RotaryAttention.of(rows, heads, rotary.local_base, rotary.reach, self.in_windows)
        states = self.norm(word_embedding(rows.ids, words))
        for number, block in enumerate(self.blocks):
            attend = near if number % rotary.global_every else far
            states = self.through(block, states, attend, self.rate, wanted=wanted)
        return self.final_norm(states)


class ModernEncoder(Encoding):
    def __init__(self, shape: Shape, dropout_rate: float) -> None:
        super().__init__(shape)
        self.encoder = _Stack(shape, dropout_rate)

    def encode(self, rows: Rows, wanted: Tensor | None, visible: Tensor | None = None) -> Tensor:
        return self.encoder(self.words, rows, wanted)

    def logits(self, batch: Batch) -> Tensor:
        """Windows add the same terms in another order, and 22 layers magnify the rounding."""
        self.encoder.in_windows = False
        try:
            return super().logits(batch)
        finally:
            self.encoder.in_windows = True

    def draw(self, name: str, weight: Tensor, generator: torch.Generator) -> None:
        """What adds to the running sum starts smaller, the more layers there are."""
        spread = WEIGHT_SPREAD / ((2 * self.shape.layers) ** 0.5 if name.endswith(_OUTPUTS) else 1)
        drawn = torch.empty(weight.shape)
        weight.copy_(nn.init.trunc_normal_(drawn, 0, spread, -2 * spread, 2 * spread, generator))


class ModernMaskedLM(MaskedTokens, ModernEncoder):
    def __init__(self, shape: Shape, dropout_rate: float) -> None:
        super().__init__(shape, dropout_rate)
        self.head = TokenHead(shape, "gelu", has_biases=False)
        self.other_heads = nn.ModuleDict()
