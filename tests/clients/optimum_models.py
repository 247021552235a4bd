"""Optimum's ORTModel classes, on MiniLM and on tiny random models that Optimum itself exports."""

import torch
import transformers as hf
from optimum import onnxruntime as classes
from optimum.exporters.onnx import onnx_export_from_model

SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
}
TEXT = SIZES | {"vocab_size": 99, "initializer_range": 0.3}
WHISPER = {"d_model": 32, "vocab_size": 99, "max_source_positions": 1500, "init_std": 0.3}
WHISPER |= {
    f"{side}_{name}": 2
    for side in ("encoder", "decoder")
    for name in ("layers", "attention_heads", "ffn_dim")
}
WHISPER |= {f"{name}_token_id": 1 for name in ("pad", "bos", "eos", "decoder_start")}
T5 = {"vocab_size": 99, "d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2}
# By the end of the class's name: the exporter's task, and the model.
MODELS = {
    "SequenceClassification": ("text-classification", hf.BertConfig(**TEXT)),
    "TokenClassification": ("token-classification", hf.RobertaConfig(**TEXT)),
    "QuestionAnswering": ("question-answering", hf.ElectraConfig(**TEXT)),
    "MaskedLM": ("fill-mask", hf.BertConfig(**TEXT)),
    "ImageClassification": ("image-classification", hf.ViTConfig(**SIZES, image_size=32)),
    "CausalLM": ("text-generation-with-past", hf.LlamaConfig(**TEXT, num_key_value_heads=1)),
    "Seq2SeqLM": ("text2text-generation-with-past", hf.T5Config(**T5, decoder_start_token_id=0)),
    "SpeechSeq2Seq": (
        "automatic-speech-recognition-with-past",
        hf.WhisperConfig(**WHISPER, begin_suppress_tokens=None),
    ),
}


def exported(folder, kind):
    task, config = MODELS[kind]
    if not (folder / kind).exists():
        torch.manual_seed(0)
        model = getattr(hf, f"AutoModelFor{kind}").from_config(config).eval()
        onnx_export_from_model(model, folder / "part", task=task, do_validation=False)
        (folder / "part").rename(folder / kind)
    return folder / kind


def inputs_for(kind):
    torch.manual_seed(0)
    if kind == "ImageClassification":
        return {"pixel_values": torch.randn(2, 3, 32, 32)}
    if kind == "SpeechSeq2Seq":
        return {"input_features": torch.randn(1, 80, 3000)}
    ids = torch.randint(3, 99, (2, 7))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def outputs_of(model, kind):
    if not model.can_generate():
        return model(**inputs_for(kind))
    options = {"max_new_tokens": 6, "return_dict_in_generate": True, "output_logits": True}
    made = model.generate(**inputs_for(kind), **options)
    return {"tokens": made.sequences, "logits": torch.stack(made.logits)}


def results(folder, repository, sentences):
    found = {}
    feed = hf.AutoTokenizer.from_pretrained(repository)(
        sentences, padding=True, return_tensors="pt"
    )
    for is_bound in (False, True):
        minilm = classes.ORTModelForFeatureExtraction.from_pretrained(
            repository, subfolder="onnx", file_name="model.onnx", use_io_binding=is_bound
        )
        found[f"minilm {is_bound}"] = minilm(**feed).last_hidden_state.numpy()
        for kind in MODELS:
            load = getattr(classes, f"ORTModelFor{kind}").from_pretrained
            model = load(exported(folder, kind), use_io_binding=is_bound)
            for name, value in outputs_of(model, kind).items():
                found[f"{kind} {name} {is_bound}"] = value.numpy()
    return found
