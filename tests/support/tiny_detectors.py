"""Real transformers detectors with a few thousand seeded random weights, saved in a folder with their processors."""

import string

_LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_TRANSFORMER = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_ffn_dim": 16,
    "decoder_ffn_dim": 16,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "num_queries": 12,
}
_RESNET = {"embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4, "layer_type": "basic"}
_SIZE = {"shortest_edge": 64, "longest_edge": 96}
WORDS = ["cat", "dog", "bird", "stop", "speed", "sign"]
"""All that the tiny Grounding DINO can read."""


def tiny_detr(folder, classes):
    """Gives 12 boxes for each picture, which it scales to at most 96 pixels."""
    import transformers

    backbone = transformers.ResNetConfig(out_indices=[4], **_RESNET)
    config = transformers.DetrConfig(backbone_config=backbone, id2label=dict(enumerate(classes)), **_TRANSFORMER)
    return _save(folder, transformers.DetrForObjectDetection, config, transformers.DetrImageProcessor(size=_SIZE))


def tiny_rt_detr(folder, classes):
    import transformers

    config = transformers.RTDetrConfig(
        backbone_config=transformers.RTDetrResNetConfig(out_indices=[2, 3, 4], **_RESNET),
        id2label=dict(enumerate(classes)),
        encoder_in_channels=[8] * 3,
        encoder_hidden_dim=32,
        decoder_in_channels=[32] * 3,
        **_TRANSFORMER,
    )
    processor = transformers.RTDetrImageProcessor(size={"height": 64, "width": 64})
    return _save(folder, transformers.RTDetrForObjectDetection, config, processor)


def tiny_owl(folder, version="Owlv2"):
    """Reads prompts letter by letter. The other `version` is "OwlViT"."""
    import transformers

    letters = string.ascii_lowercase
    tokens = ["!", *letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], pad_token="!", model_max_length=16)
    ends = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = getattr(transformers, f"{version}Config")(
        text_config={"vocab_size": len(tokens), **ends, **_LAYERS},
        vision_config={"image_size": 64, "patch_size": 16, **_LAYERS},
        projection_dim=16,
    )
    image_processor = getattr(transformers, f"{version}ImageProcessor")(size={"height": 64, "width": 64})
    processor = getattr(transformers, f"{version}Processor")(image_processor, tokenizer)
    return _save(folder, getattr(transformers, f"{version}ForObjectDetection"), config, processor)


def tiny_grounding_dino(folder):
    """Reads texts of at most 8 tokens."""
    import transformers

    # The network knows these by the ids that they have in BERT's vocabulary.
    marks = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1012: "."}
    tokens = [marks.get(index, f"[unused{index}]") for index in range(1030)] + WORDS
    tokenizer = transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})
    backbone = transformers.SwinConfig(
        embed_dim=8, depths=[1] * 3, num_heads=[1] * 3, window_size=2, out_indices=[2, 3]
    )
    config = transformers.GroundingDinoConfig(
        backbone_config=backbone,
        text_config=transformers.BertConfig(vocab_size=len(tokens), **_LAYERS),
        num_feature_levels=2,
        max_text_len=8,
        **_TRANSFORMER,
    )
    processor = transformers.GroundingDinoProcessor(transformers.GroundingDinoImageProcessor(size=_SIZE), tokenizer)
    return _save(folder, transformers.GroundingDinoForObjectDetection, config, processor)


def _save(folder, model_class, config, processor):
    import torch

    torch.manual_seed(0)
    model = model_class(config)
    # The library's own start gives boxes that are all alike, or scores of exactly 0 and 1.
    for weights in model.parameters():
        if weights.ndim > 1:
            torch.nn.init.kaiming_normal_(weights, nonlinearity="linear")
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def tiny_sam(folder):
    import torch
    import transformers

    backbone = transformers.Sam2HieraDetConfig(
        hidden_size=8,
        embed_dim_per_stage=[8, 16, 32, 64],
        blocks_per_stage=[1, 1, 1, 1],
        num_attention_heads_per_stage=[1, 1, 1, 1],
        global_attention_blocks=[],
    )
    config = transformers.Sam2Config(
        vision_config=transformers.Sam2VisionConfig(
            backbone_config=backbone, backbone_channel_list=[64, 32, 16, 8], fpn_hidden_size=32
        ),
        prompt_encoder_config={"hidden_size": 32},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2, "iou_head_hidden_dim": 32},
    )
    torch.manual_seed(0)
    transformers.Sam2Model(config).save_pretrained(folder)
    return folder
