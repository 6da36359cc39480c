"""A trained `mmt_transformer --readout plain` as an int8 CTranslate2 model, with a shortlist."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from torch import Tensor

from fairseq_mmvnmt.data.binarize import read_side
from fairseq_mmvnmt.modules.transformer.backbone import Transformer
from fairseq_mmvnmt.modules.transformer.layers import sinusoids
from fairseq_mmvnmt.portable.bundle import Bundle
from fairseq_mmvnmt.portable.exported import read_exported
from fairseq_mmvnmt.text.subwords import MAX_TOKENS
from fairseq_mmvnmt.text.vocabulary import EOS

_ALWAYS, _FOR_EACH = 500, 20  # a shortlist's commonest subwords, and those for each source subword


def convert(model: Path, data: Path, folder: Path) -> None:
    """`data` is what the exported `model` was trained on."""
    from ctranslate2.specs import TransformerSpec

    bundle = read_exported(model)
    ours = bundle.models[0].backbone.requires_grad_(False)
    if not isinstance(ours, Transformer) or ours.options.readout != "plain":
        raise SystemExit(f"{model} must be an mmt_transformer with --readout plain.")
    options, decoder = ours.options, ours.decoder
    layers, pre_norm = (options.encoder_layers, options.decoder_layers), options.layer_norm == "pre"
    spec = TransformerSpec.from_config(layers, options.decoder_attention_heads, pre_norm=pre_norm)
    for theirs, table, stack, embedding in (
        (spec.encoder, spec.encoder.embeddings[0], ours.encoder, ours.source_embedding),
        (spec.decoder, spec.decoder.embeddings, decoder, decoder.embedding),
    ):
        vectors = embedding.weight * embedding.lookup_gain
        table.weight, theirs.scale_embeddings = vectors.numpy(), False
        theirs.position_encodings.encodings = sinusoids(
            MAX_TOKENS, vectors.size(1), vectors
        ).numpy()
        if pre_norm:
            _set_norm(theirs.layer_norm, stack.norm)
        for their, own in zip(theirs.layer, stack.layers, strict=True):
            _set_sublayer(their.self_attention, their.self_attention.linear, own.to_self)
            _set_sublayer(their.ffn, [their.ffn.linear_0, their.ffn.linear_1], own.feed_forward)
    of_source = (part.chunk(layers[1]) for part in decoder.keys_and_values.parameters())
    for their, own, *weights in zip(spec.decoder.layer, decoder.layers, *of_source, strict=True):
        _set_sublayer(their.attention, their.attention.linear, own.to_source)
        _set_linear(their.attention.linear[1], *weights)
    weight, bias = ours.softmax_layer()
    _set_linear(spec.decoder.projection, weight * decoder.embedding.softmax_gain, bias)

    spec.register_source_vocabulary(bundle.source.vocabulary.symbols)
    spec.register_target_vocabulary(bundle.target.vocabulary.symbols)
    spec.config.decoder_start_token = bundle.target.vocabulary.symbols[EOS]
    spec.validate()
    spec.optimize("int8")
    spec.save(str(folder))
    (folder / "vmap.txt").write_text(_shortlists(bundle, data), encoding="utf-8")


def translator(
    model: Path, converted: Path, shortlist: bool, threads: int, batch_size: int
) -> Callable[[Sequence[str], int], list[str]]:
    """From text to text at some beam, with the same preparation of text as ours has."""
    import ctranslate2

    bundle = read_exported(model)
    engine = ctranslate2.Translator(str(converted), compute_type="int8", intra_threads=threads)
    symbols, numbers = bundle.source.vocabulary.symbols, bundle.target.vocabulary.numbers

    def translate(sentences: Sequence[str], beam: int) -> list[str]:
        pieces = [[symbols[token] for token in line] for line in bundle.source.encode(sentences)]
        found = engine.translate_batch(
            pieces, beam_size=beam, max_batch_size=batch_size, use_vmap=shortlist
        )
        return bundle.target.decode((numbers(one.hypotheses[0]) for one in found), as_stored=False)

    return translate


def _set_linear(spec: Any, weight: Tensor, bias: Tensor) -> None:
    spec.weight, spec.bias = weight.numpy(), bias.numpy()


def _set_norm(spec: Any, norm: Any) -> None:
    spec.gamma, spec.beta = norm.weight.numpy(), norm.bias.numpy()


def _set_sublayer(spec: Any, linear: Sequence[Any], own: Any) -> None:
    _set_norm(spec.layer_norm, own.norm)
    _set_linear(linear[0], *own.input.parameters())
    _set_linear(linear[-1], *own.output.parameters())


def _shortlists(bundle: Bundle, data: Path) -> str:
    """Each source subword with those that best go with it, by Dice's coefficient."""
    bags = []
    for codec in bundle.source, bundle.target:
        prefix = data / f"train.{bundle.languages}.{codec.language}"
        side = read_side(prefix, codec.vocabulary.symbols, prefix)
        places = np.arange(len(side.sizes)).repeat(side.sizes), side.tokens
        shape = len(side.sizes), len(codec.vocabulary)
        bags.append(scipy.sparse.csr_array((np.ones(len(side.tokens)), places), shape).sign())
    in_source, in_target = (bag.sum(0) for bag in bags)
    common, symbols = np.argsort(-in_target)[:_ALWAYS], bundle.target.vocabulary.symbols
    lists, together = {"": common}, (bags[0].T @ bags[1]).tolil()
    for word, symbol in enumerate(bundle.source.vocabulary.symbols):
        others = np.array(together.rows[word], np.int64)
        dice = together.data[word] / (in_source[word] + in_target[others])
        ranked = others[np.argsort(-dice)]
        if (rare := ranked[~np.isin(ranked, common)][:_FOR_EACH]).size:
            lists[symbol] = rare
    return "".join(f"{key}\t{' '.join(symbols[w] for w in own)}\n" for key, own in lists.items())
