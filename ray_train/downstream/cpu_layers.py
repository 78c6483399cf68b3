"""Gives a stock model the trainer's CPU kernels: the same weights and mathematics, sooner."""

from torch import Tensor, nn

from ray_train.architectures.layers import operations


class _Linear(operations.Linear):
    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features).contiguous()
        return super().forward(rows).view(*input.shape[:-1], self.out_features)


class _Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return operations.dropout(input, self.p if self.training else 0)


def speed_up(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Linear and layer.bias is not None:
            layer.__class__ = _Linear
        elif type(layer) is nn.Dropout:
            layer.__class__ = _Dropout
