"""Our names for the tensors of published DETR checkpoints.

The sources are DAB-Deformable-DETR's own `.pth`, and `transformers`' Deformable DETR and DETR, with either kind of
ResNet. Their decoders become our detection branch.
"""

import re
from collections.abc import Callable

import torch
from torch import Tensor

_BACKBONE = r"backbone\.(?:0\.body|conv_encoder\.model|model)\."
_ENCODER, _DECODER = r"encoder\.layers\.(\d+)\.", r"decoder\.layers\.(\d+)\."
_SELF, _BRANCH = r"decoder.layers.\1.self_attention.", r"decoder.layers.\1.detection."

_Rules = list[tuple[str, str | Callable[[re.Match[str]], str]]]

_RESNET: _Rules = [  # `transformers`' own, to timm's and torchvision's
    (r"^embedder\.embedder\.convolution", "conv1"),
    (r"^embedder\.embedder\.normalization", "bn1"),
    (r"^encoder\.stages\.(\d)\.layers", lambda found: f"layer{int(found[1]) + 1}"),
    (r"layer\.(\d)\.convolution", lambda found: f"conv{int(found[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda found: f"bn{int(found[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
]
_DEFORMABLE: _Rules = [
    (r"input_proj\.", "encoder.projections."),
    (r"level_embed$", "encoder.level_embedding"),
    (_ENCODER + r"self_attn\.", r"encoder.layers.\1.attention."),
    (_ENCODER + r"(norm1|self_attn_layer_norm)\.", r"encoder.layers.\1.attention_norm."),
    (_ENCODER + r"(linear1|fc1|mlp\.fc1)\.", r"encoder.layers.\1.ffn.0."),
    (_ENCODER + r"(linear2|fc2|mlp\.fc2)\.", r"encoder.layers.\1.ffn.2."),
    (_ENCODER + r"(norm2|final_layer_norm)\.", r"encoder.layers.\1.ffn_norm."),
    (_DECODER + r"self_attn\.query_key\.", _SELF + "query_key."),
    (_DECODER + r"self_attn\.v_proj\.", _SELF + "value."),
    (_DECODER + r"self_attn\.(out_proj|o_proj)\.", _SELF + "output."),
    (_DECODER + r"(norm2|self_attn_layer_norm)\.", _SELF + "norm."),
    (_DECODER + r"(cross_attn|encoder_attn)\.", _BRANCH + "cross_attention."),
    (_DECODER + r"(norm1|encoder_attn_layer_norm)\.", _BRANCH + "cross_norm."),
    (_DECODER + r"(linear1|fc1|mlp\.fc1)\.", _BRANCH + "ffn.0."),
    (_DECODER + r"(linear2|fc2|mlp\.fc2)\.", _BRANCH + "ffn.2."),
    (_DECODER + r"(norm3|final_layer_norm)\.", _BRANCH + "ffn_norm."),
    (r"(?:decoder\.)?class_embed\.(\d+)\.", _BRANCH + "classify."),
    (
        r"(?:decoder\.)?bbox_embed\.(\d+)\.layers\.(\d)",
        lambda found: f"decoder.layers.{found[1]}.detection.locate.layers.{2 * int(found[2])}",
    ),
    (r"decoder\.ref_point_head\.layers\.(\d)", lambda found: f"decoder.anchor_embedding.layers.{2 * int(found[1])}"),
    (r"decoder\.query_scale\.layers\.(\d)", lambda found: f"decoder.anchor_embedding.scale.{2 * int(found[1])}"),
    (r"tgt_embed\.weight$", "proposals.queries"),
    (r"refpoint_embed\.weight$", "proposals.anchors"),
    (r"enc_output\.", "proposals.query.0."),
    (r"enc_output_norm\.", "proposals.query.1."),
]


def renamed(published: dict[str, Tensor]) -> dict[str, Tensor]:
    """The same tensors under our names. One that we have no use for keeps its own, behind `unused.`."""
    tensors = {re.sub(r"^(module\.)?(model\.|transformer\.)?", "", name): t for name, t in published.items()}
    # Plain DETR's layers have some of the same names, but were trained around another kind of attention.
    deformable = "level_embed" in tensors
    if deformable:
        _regroup(tensors)
    return {_our_name(name, deformable): t for name, t in tensors.items() if not name.endswith("batches_tracked")}


def _our_name(name: str, deformable: bool) -> str:
    if prefix := re.match(_BACKBONE, name):
        name = name[prefix.end() :]
        for pattern, ours in _RESNET:
            name = re.sub(pattern, ours, name)
        return f"encoder.backbone.{name}"
    for pattern, ours in _DEFORMABLE if deformable else []:
        if re.match(pattern, name):
            return re.sub(pattern, ours, name, count=1)
    return f"unused.{name}"


def _regroup(tensors: dict[str, Tensor]) -> None:
    """Cut and join the tensors that we lay out in another way."""
    for name in list(tensors):
        if found := re.fullmatch(r"(decoder\..*self_attn\.)in_proj_(weight|bias)", name):
            query, key, tensors[f"{found[1]}v_proj.{found[2]}"] = tensors.pop(name).chunk(3)
            tensors[f"{found[1]}query_key.{found[2]}"] = torch.cat([query, key])
        elif "self_attn.q_proj" in name and (keys := name.replace("q_proj", "k_proj")) in tensors:
            tensors[name.replace("q_proj", "query_key")] = torch.cat([tensors.pop(name), tensors.pop(keys)])
        elif name == "decoder.ref_point_head.layers.0.weight":  # it reads y before x
            y, x, width, height = tensors[name].chunk(4, 1)
            tensors[name] = torch.cat([x, y, width, height], 1)
        elif name == "query_position_embeddings.weight":  # positions, then contents
            tensors["tgt_embed.weight"] = tensors.pop(name).chunk(2, 1)[1]
