"""Tiny Hugging Face models with random weights, each in a folder."""

from pathlib import Path

import pytest
import torch

from fairseq_mmvnmt.text.nbest.entries import parse_features
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from tests.helpers import mmvnmt

WORDS = [
    "<pad>",
    "</s>",
    "<unk>",
    "a",
    "dog",
    "cat",
    "runs",
    "sits",
    "ein",
    "hund",
    "katze",
    "läuft",
    "sitzt",
    "rot",
    ".",
    "en",
    "de",
    ":",
]
LAYERS = {
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "hidden_size": 8,
    "intermediate_size": 8,
}


def tokenizer():
    import tokenizers
    import transformers

    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", 1)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="</s>", unk_token="<unk>"
    )


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """Holds the folders t5, gpt2, bert and siglip."""
    import transformers as hf

    torch.manual_seed(0)
    folder, words = tmp_path_factory.mktemp("pretrained"), {"vocab_size": len(WORDS)}
    tasks = {
        f"translation_{a}_to_{b}": {"prefix": f"{a} {b} : "}
        for a, b in [("en", "de"), ("de", "en")]
    }
    t5 = hf.T5Config(**words, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    t5.decoder_start_token_id, t5.task_specific_params = 0, tasks
    text = {**words, **LAYERS, "max_position_embeddings": 12}
    vision = {**LAYERS, "image_size": 16, "patch_size": 8}
    for name, network in {
        "t5": hf.T5ForConditionalGeneration(t5),
        "gpt2": hf.GPT2LMHeadModel(hf.GPT2Config(**text, initializer_range=0.5)),
        "bert": hf.BertModel(hf.BertConfig(**text, initializer_range=0.5)),
        "siglip": hf.SiglipModel(hf.SiglipConfig(text_config=text, vision_config=vision)),
    }.items():
        network.save_pretrained(folder / name)
        tokenizer().save_pretrained(folder / name)
    hf.SiglipImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder / "siglip")
    return folder


@pytest.fixture
def columns_of(tmp_path, monkeypatch):
    """Runs `rescore apply` in an empty folder, for each sentence's candidates' columns by text."""
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        assert mmvnmt(f"rescore apply {arguments} --reranked all -o chosen --overwrite") == 0
        return [
            {entry.text: parse_features(entry.features) for entry in found.entries}
            for found in read_nbest(Path("all"))
        ]

    return run
