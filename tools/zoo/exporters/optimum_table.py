"""Much used architectures that Optimum exports: the task, and a tiny configuration of each."""

from typing import Any

_BASE = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_ENCODER = {**_BASE, "intermediate_size": 96}
_TEXT = {**_ENCODER, "vocab_size": 320, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_DECODER = {**_TEXT, "num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 512}
_IMAGE = {**_ENCODER, "image_size": 64, "patch_size": 16}
_SEQ2SEQ = {
    "d_model": 64,
    **dict.fromkeys(["encoder_layers", "decoder_layers"], 2),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 4),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim"], 96),
    **{key: _TEXT[key] for key in ("vocab_size", "pad_token_id", "bos_token_id", "eos_token_id")},
    "decoder_start_token_id": 1,
}
_STAGES = {"hidden_sizes": [16, 32, 48, 64], "depths": [1, 1, 1, 1]}
_PAIR = {"text_config": _TEXT, "vision_config": _IMAGE}

EMBED, CLASSIFY = "feature-extraction", "text-classification"
GENERATE, TRANSLATE = "text-generation-with-past", "text2text-generation-with-past"
LABEL, MATCH = "image-classification", "zero-shot-image-classification"

ARCHITECTURES: dict[str, tuple[str, dict[str, Any]]] = {
    "bert": (EMBED, _TEXT),
    "distilbert": (CLASSIFY, {**_TEXT, "hidden_dim": 96}),
    "roberta": ("question-answering", _TEXT),
    "xlm-roberta": ("token-classification", _TEXT),
    "mpnet": (EMBED, _TEXT),
    "deberta-v2": (
        CLASSIFY,
        {
            **_TEXT,
            "relative_attention": True,
            "position_buckets": 8,
            "pos_att_type": ["p2c", "c2p"],
            "pooler_hidden_size": 64,
        },
    ),
    "electra": (CLASSIFY, _TEXT),
    "albert": ("fill-mask", _TEXT),
    "modernbert": (EMBED, {**_TEXT, "local_attention": 8, "cls_token_id": 1, "sep_token_id": 2}),
    "gpt2": (GENERATE, _TEXT),
    "opt": (GENERATE, {**_TEXT, "ffn_dim": 96}),
    "gpt_neox": (GENERATE, _TEXT),
    "bloom": (GENERATE, _TEXT),
    "llama": (GENERATE, _DECODER),
    "mistral": (GENERATE, {**_DECODER, "sliding_window": 8}),
    "qwen2": (GENERATE, _DECODER),
    "qwen3": (GENERATE, _DECODER),
    "gemma3_text": (
        GENERATE,
        {**_DECODER, "sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
    ),
    "phi3": (GENERATE, _DECODER),
    "t5": (TRANSLATE, {**_TEXT, "d_kv": 16, "d_ff": 96, "decoder_start_token_id": 1}),
    "bart": (TRANSLATE, _SEQ2SEQ),
    "marian": (TRANSLATE, _SEQ2SEQ),
    "m2m_100": (TRANSLATE, _SEQ2SEQ),
    "whisper": ("automatic-speech-recognition-with-past", _SEQ2SEQ),
    "wav2vec2": ("automatic-speech-recognition", {**_TEXT, "conv_dim": [32] * 7}),
    "vit": (LABEL, _IMAGE),
    "dinov2": (EMBED, _IMAGE),
    "swin": (LABEL, {"embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4], "window_size": 4}),
    "resnet": (LABEL, {**_STAGES, "embedding_size": 16}),
    "convnext": (LABEL, _STAGES),
    "mobilenet_v2": (LABEL, {"depth_multiplier": 0.35, "initializer_range": 0.3}),
    "clip": (MATCH, _PAIR),
    "siglip": (MATCH, _PAIR),
    "detr": (
        "object-detection",
        {**_SEQ2SEQ, "backbone": "resnet10t", "use_pretrained_backbone": False, "num_queries": 10},
    ),
    "segformer": (
        "semantic-segmentation",
        {**_STAGES, "num_attention_heads": [1, 2, 3, 4], "decoder_hidden_size": 32},
    ),
}
