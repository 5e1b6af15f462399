"""Chronos-Bolt and Chronos-2: the layers of `chronos-forecasting`, with Amazon's weights.

The package's own scaling and patching use operators that the exporter lacks, so they are spelled out here, and each
file is then checked against the package's `encode`.
"""

from pathlib import Path
from typing import Any

import torch
from chronos import BaseChronosPipeline
from torch import Tensor

from exports import patched

PATCH = 16


class Encoder(torch.nn.Module):
    def __init__(self, model: Any, *, second_generation: bool) -> None:
        super().__init__()
        self.second_generation = second_generation
        self.embed = model.input_patch_embedding
        self.blocks = model.encoder
        self.eps = model.instance_norm.eps
        constants = [model.shared.weight[model.config.reg_token_id]]
        if second_generation:
            self.time_scale = model.chronos_config.time_encoding_scale
            # The published export embeds zeros where the package puts the future's time stamps.
            constants.append(self.embed(torch.zeros(3 * PATCH)))
        self.constant_tokens = torch.nn.Buffer(torch.stack(constants).detach()[None])
        self.constant_count = len(constants)

    def forward(self, context: Tensor) -> tuple[Tensor, Tensor]:
        batch, length = context.shape
        present = ~context.isnan()
        centred, deviation = patched.centre(context, present)
        scaled = centred / torch.where(deviation == 0, self.eps, deviation)
        channels = [scaled, present.float()]
        options = {}
        if self.second_generation:
            stamps = (torch.arange(length).float() - length) / self.time_scale
            arcsinh = (scaled + (scaled * scaled + 1).sqrt()).log()
            channels = [stamps.expand(batch, -1), arcsinh, channels[1]]
            options["group_ids"] = torch.arange(batch)
        channels = [channel.reshape(batch, -1, PATCH) for channel in channels]
        valid = (channels[-1].sum(2) > 0).float()

        tokens = torch.cat([self.embed(torch.cat(channels, 2)), self.constant_tokens.expand(batch, -1, -1)], 1)
        keys = torch.cat([valid, torch.ones(batch, self.constant_count)], 1)
        rows = self.blocks(inputs_embeds=tokens, attention_mask=keys, **options)[0][:, : -self.constant_count]
        return patched.mean_of_valid(rows, valid), rows


def zero_the_future(model: Any) -> None:
    """Make the package's `encode` use the published export's future token."""
    prepare = model._prepare_patched_future

    def zeroed(**arguments: Any) -> tuple[Tensor, Tensor]:
        patches, mask = prepare(**arguments)
        return torch.zeros_like(patches), mask

    model._prepare_patched_future = zeroed


@torch.no_grad()
def export(name: str, path: Path) -> float:
    """Write the file, and return its error against the package."""
    second_generation = name == "chronos2"
    repository = "amazon/chronos-2" if second_generation else f"amazon/{name}"
    model = BaseChronosPipeline.from_pretrained(repository, device_map="cpu").model.eval()
    patched.write(Encoder(model, second_generation=second_generation), path)

    context = patched.example_series([65, 73, 80], 80)
    if second_generation:
        zero_the_future(model)
        return patched.sequence_error(path, context, model.encode(context)[0][0][:, :-2])
    return patched.sequence_error(path, context, model.encode(context)[0][:, :-1])
