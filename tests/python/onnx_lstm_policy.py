"""Export a seeded recurrent policy with torch: python tests/python/onnx_lstm_policy.py DIR"""

import sys
from pathlib import Path

import torch

OBSERVATIONS, WIDTH, LAYERS, ACTIONS = 12, 64, 2, 4


class Policy(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.encoder = torch.nn.Sequential(torch.nn.Linear(OBSERVATIONS, WIDTH), torch.nn.ELU())
        self.memory = torch.nn.LSTM(WIDTH, WIDTH, LAYERS, batch_first=True)
        self.actor = torch.nn.Sequential(torch.nn.LayerNorm(WIDTH), torch.nn.Linear(WIDTH, ACTIONS), torch.nn.Tanh())
        self.critic = torch.nn.Linear(WIDTH, 1)

    def forward(self, observations: torch.Tensor, h: torch.Tensor, c: torch.Tensor) -> tuple[torch.Tensor, ...]:
        features, (h, c) = self.memory(self.encoder(observations), (h, c))
        return self.actor(features), self.critic(features[:, -1]), h, c


if __name__ == "__main__":
    torch.manual_seed(0)
    state = torch.zeros(LAYERS, 1, WIDTH)
    sequences, states = {0: "batch", 1: "steps"}, {1: "batch"}
    torch.onnx.export(
        Policy().eval(),
        (torch.zeros(1, 5, OBSERVATIONS), state, state.clone()),
        Path(sys.argv[1]) / "lstm-policy.onnx",
        input_names=["observations", "h", "c"],
        output_names=["actions", "value", "next_h", "next_c"],
        dynamic_axes={"observations": sequences, "actions": sequences, "value": {0: "batch"}}
        | dict.fromkeys(["h", "c", "next_h", "next_c"], states),
        opset_version=17,
        dynamo=False,
    )
