"""Diffusion pipelines with random weights, and the pictures that a pool stores."""

import json

import numpy as np
from helpers import (
    members,
)
from PIL import Image


def stored(workspace, pool="gen"):
    return [np.asarray(Image.open(workspace.store.path(member.name))) for member in members(workspace, pool).values()]


def tiny_pipeline(kind, folder):
    """Real diffusers pipelines, with a few thousand random weights."""
    import diffusers
    import torch
    import transformers

    torch.manual_seed(0)
    blocks = {"block_out_channels": (8, 8), "norm_num_groups": 4, "layers_per_block": 1}
    if kind == "unconditional":
        unet = diffusers.UNet2DModel(
            16, down_block_types=["DownBlock2D"] * 2, up_block_types=["UpBlock2D"] * 2, **blocks
        )
        return diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler())
    vae = diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 2, up_block_types=["UpDecoderBlock2D"] * 2, **blocks
    )
    scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    if kind == "class-conditional":
        transformer = diffusers.DiTTransformer2DModel(2, 8, out_channels=8, num_layers=1, sample_size=8)
        return diffusers.DiTPipeline(transformer, vae, scheduler)
    words = ["<|startoftext|>", "<|endoftext|>", "a</w>", "b</w>"]
    (folder / "vocab.json").write_text(json.dumps({word: index for index, word in enumerate(words)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    tokenizer = transformers.CLIPTokenizer.from_pretrained(folder, model_max_length=8)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    encoder = transformers.CLIPTextModel(
        transformers.CLIPTextConfig(vocab_size=4, bos_token_id=0, eos_token_id=1, **sizes)
    )
    unet = diffusers.UNet2DConditionModel(
        8,
        down_block_types=["DownBlock2D", "CrossAttnDownBlock2D"],
        up_block_types=["CrossAttnUpBlock2D", "UpBlock2D"],
        cross_attention_dim=8,
        attention_head_dim=2,
        **blocks,
    )
    return diffusers.StableDiffusionPipeline(
        vae, encoder, tokenizer, unet, scheduler, None, None, requires_safety_checker=False
    )
