"""The architectures of onnxruntime-genai's model builder, and a tiny configuration of each."""

from typing import Any, NamedTuple

TEXT = {
    "vocab_size": 320,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 512,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
LOCAL = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
GEMMA4 = {**LOCAL, "global_head_dim": 64, "hidden_size_per_layer_input": 0}
GEMMA4 |= {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
OLD_GEMMA3 = {
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
    "rope_local_base_freq": 1e4,
}
OLD_GEMMA4 = {"allow_global_per_layer_attribute_access": True, **GEMMA4}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
LFM2 = {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False}
# A run passes the original length, where the rotary table changes.
LONG = {
    "original_max_position_embeddings": 16,
    "rope_parameters": {
        "rope_type": "longrope",
        "type": "longrope",
        "rope_theta": 10000.0,
        "short_factor": [1.0] * 16,
        "long_factor": [1 + i / 4 for i in range(16)],
    },
}
SPARSE = {
    "mup_embedding_multiplier": 2.0,
    "mup_width_multiplier": 2.0,
    "mup_attn_multiplier": 4.0,
    "mup_use_scaling": True,
    "dense_attention_every_n_layers": 2,
    "gegelu_limit": 20.0,
    "blocksparse_block_size": 16,
    "blocksparse_triton_kernel_block_size": 16,
    "blocksparse_num_local_blocks": 1,
    "blocksparse_vert_stride": 4,
    "blocksparse_homo_head_pattern": False,
    "dummy_token_indices": [319],
    "partial_rotary_factor": 1.0,
}


def _mrope(sections: list[int], **more: Any) -> dict[str, Any]:
    rope = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": sections}
    return {"rope_parameters": rope | more}


QWEN35 = {
    **_mrope([2, 1, 1], mrope_interleaved=True, partial_rotary_factor=0.25),
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
TOWER |= {"num_attention_heads": 2, "image_size": 28, "patch_size": 14}
QWEN_TOWER = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
QWEN_TOWER |= {"out_hidden_size": 128}


class Architecture(NamedTuple):
    network: str  # The class in Transformers.
    settings: dict[str, Any] | None = None
    vision: dict[str, Any] | None = None
    # One whose code is not in Transformers takes its weights from a sibling, under this name.
    alias: str | None = None
    # What the builder reads from the configuration, as earlier versions of Transformers spelled it.
    legacy: dict[str, Any] | None = None


ARCHITECTURES = {
    "chatglm": Architecture("GlmForCausalLM", alias="ChatGLMModel"),
    "ernie4_5": Architecture("Ernie4_5ForCausalLM"),
    "gemma": Architecture("GemmaForCausalLM"),
    "gemma2": Architecture("Gemma2ForCausalLM", LOCAL),
    "gemma3": Architecture("Gemma3ForCausalLM", LOCAL, legacy=OLD_GEMMA3),
    "gemma3_vl": Architecture("Gemma3ForConditionalGeneration", LOCAL, TOWER, legacy=OLD_GEMMA3),
    "gemma4": Architecture("Gemma4UnifiedForConditionalGeneration", GEMMA4, {}, legacy=OLD_GEMMA4),
    "gemma4_moe": Architecture(
        "Gemma4ForConditionalGeneration",
        {**GEMMA4, **EXPERTS, "enable_moe_block": True, "top_k_experts": 2},
        {},
        legacy=OLD_GEMMA4,
    ),
    "gpt_oss": Architecture(
        "GptOssForCausalLM", {**LOCAL, "num_local_experts": 4, "num_experts_per_tok": 2}
    ),
    "granite": Architecture("GraniteForCausalLM"),
    "granite_moe": Architecture(
        "GraniteMoeHybridForCausalLM",
        {
            "layer_types": ["attention"] * 2,
            "num_local_experts": 4,
            "num_experts_per_tok": 2,
            "shared_intermediate_size": 64,
            "position_embedding_type": "rope",
        },
    ),
    "hunyuan": Architecture("HunYuanDenseV1ForCausalLM"),
    "internlm2": Architecture("LlamaForCausalLM", alias="InternLM2ForCausalLM"),
    "lfm2": Architecture("Lfm2ForCausalLM", LFM2),
    "lfm2_audio": Architecture("Lfm2ForCausalLM", LFM2, alias="Lfm2AudioForConditionalGeneration"),
    "lfm2_moe": Architecture("Lfm2MoeForCausalLM", {**LFM2, **EXPERTS, "num_dense_layers": 0}),
    "lfm2_vl": Architecture("Lfm2VlForConditionalGeneration", LFM2, TOWER),
    "llama": Architecture("LlamaForCausalLM"),
    "mistral": Architecture("MistralForCausalLM"),
    "mistral3": Architecture("Mistral3ForConditionalGeneration", {"model_type": "mistral"}, TOWER),
    "nemotron": Architecture("NemotronForCausalLM"),
    "olmo": Architecture("OlmoForCausalLM"),
    "phi": Architecture("PhiForCausalLM"),
    "phi3": Architecture("Phi3ForCausalLM", {"original_max_position_embeddings": 512}),
    "phi3_long": Architecture("Phi3ForCausalLM", LONG),
    "phi3_small": Architecture(
        "StableLmForCausalLM",
        {**SPARSE, "original_max_position_embeddings": 512},
        alias="Phi3SmallForCausalLM",
    ),
    "phi3_v": Architecture("Phi3ForCausalLM", LONG, alias="Phi3VForCausalLM"),
    "phi4_mm": Architecture("Phi3ForCausalLM", LONG, alias="Phi4MMForCausalLM"),
    "qwen2": Architecture("Qwen2ForCausalLM"),
    "qwen2_5_vl": Architecture("Qwen2_5_VLForConditionalGeneration", _mrope([4, 6, 6]), QWEN_TOWER),
    "qwen3": Architecture("Qwen3ForCausalLM"),
    "qwen3_vl": Architecture(
        "Qwen3VLForConditionalGeneration", _mrope([6, 5, 5], mrope_interleaved=True), QWEN_TOWER
    ),
    "qwen3_5": Architecture("Qwen3_5ForConditionalGeneration", QWEN35, QWEN_TOWER),
    "qwen3_5_moe": Architecture(
        "Qwen3_5MoeForConditionalGeneration",
        {**QWEN35, **EXPERTS, "shared_expert_intermediate_size": 64},
        QWEN_TOWER,
    ),
    "smollm3": Architecture("SmolLM3ForCausalLM"),
    "videochat_flash": Architecture("Qwen2ForCausalLM", alias="VideoChatFlashQwenForCausalLM"),
    "whisper": Architecture(
        "WhisperForConditionalGeneration",
        {
            "encoder_layers": 2,
            "decoder_layers": 2,
            "decoder_attention_heads": 4,
            "encoder_ffn_dim": 192,
            "decoder_ffn_dim": 192,
            "num_key_value_heads": 4,
            "decoder_start_token_id": 1,
        },
    ),
}
PROVIDERS = ("cpu", "webgpu")
