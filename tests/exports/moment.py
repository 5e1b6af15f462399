"""MOMENT-1: the layers of `momentfm`, with seeded weights, which are also written in the publisher's format."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from momentfm import MOMENT
from safetensors.torch import save_file
from torch import Tensor

from exports import patched
from exports.seeded import seeded_tensor

WINDOW = 512
PATCH = 8
HEAD_WIDTH = 64
# Each size has the encoder of the FLAN-T5 of that size.
SIZES = {
    "small": {"d_model": 512, "num_layers": 8, "num_heads": 6, "d_ff": 1024},
    "base": {"d_model": 768, "num_layers": 12, "num_heads": 12, "d_ff": 2048},
    "large": {"d_model": 1024, "num_layers": 24, "num_heads": 16, "d_ff": 2816},
}


class Encoder(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.embed = model.patch_embedding
        self.blocks = model.encoder
        self.eps = model.normalizer.eps

    def forward(self, context: Tensor) -> tuple[Tensor, Tensor]:
        present = ~context.isnan()
        centred, deviation = patched.centre(context.nan_to_num(0, 0, 0), present)
        patches = (centred / (deviation + self.eps)).reshape(-1, WINDOW // PATCH, PATCH)
        valid = (present.float().reshape(-1, WINDOW // PATCH, PATCH).sum(2) == PATCH).float()

        tokens = torch.where(valid[:, :, None] > 0, self.embed.value_embedding(patches), self.embed.mask_embedding)
        tokens = tokens + self.embed.position_embedding.pe[:, : WINDOW // PATCH]
        rows = self.blocks(inputs_embeds=tokens, attention_mask=valid)[0]
        return patched.mean_of_valid(rows, valid), rows


def seeded_model(size: str) -> Any:
    backbone = {**SIZES[size], "d_kv": HEAD_WIDTH, "feed_forward_proj": "gated-gelu", "vocab_size": 32128}
    config = {
        "task_name": "reconstruction",
        "seq_len": WINDOW,
        "patch_len": PATCH,
        "patch_stride_len": PATCH,
        "d_model": None,
        "transformer_backbone": f"google/flan-t5-{size}",
        "transformer_type": "encoder_only",
        "t5_config": backbone,
        "enable_gradient_checkpointing": False,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = MOMENT(config, model_kwargs={}).eval()
    random = np.random.default_rng(1)
    for name, weight in model.named_parameters():
        values = seeded_tensor(random, weight.shape, fan_in=weight.shape[-1], is_gain="layer_norm" in name)
        if name.endswith(".q.weight"):
            values *= HEAD_WIDTH**-0.5  # T5 leaves the scale of its scores to the weights.
        weight.copy_(torch.from_numpy(values))
    return model


@torch.no_grad()
def export(name: str, path: Path) -> float:
    """Write the file and NAME.safetensors beside it, and return the file's error against the package."""
    model = seeded_model(name.removeprefix("moment1-"))
    save_file(model.state_dict(), path.with_suffix(".safetensors"), metadata={"format": "pt"})
    patched.write(Encoder(model), path, fixed_length=WINDOW)

    context = patched.example_series([8, 55, WINDOW], WINDOW)
    present = (~context.isnan()).float()
    expected = model.embed(x_enc=context.nan_to_num(0)[:, None], input_mask=present, reduction="none").embeddings
    return patched.sequence_error(path, context, expected)
