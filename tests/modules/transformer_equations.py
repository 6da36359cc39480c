"""The Transformer for one sentence, on torch's own layers."""

import torch
from torch import nn

from fairseq_mmvnmt.modules.transformer.decoder import LEXICAL_GAIN
from tests.helpers import EOS


def positions(length, width):
    half = width // 2
    angles = torch.tensor(
        [[place / 10_000 ** (i / (half - 1)) for i in range(half)] for place in range(length)],
        dtype=torch.float64,
    )
    return torch.cat([angles.sin(), angles.cos()], 1)


def embed(options, embedding, tokens):
    return options.embed_gain * embedding.weight[tokens] * embedding.weight.size(1) ** 0.5


def named(prefix, layer):
    return {f"{prefix}weight": layer.weight, f"{prefix}bias": layer.bias}


def shared_weights(layer, last_norm):
    return (
        named("self_attn.in_proj_", layer.to_self.input)
        | named("self_attn.out_proj.", layer.to_self.output)
        | named("norm1.", layer.to_self.norm)
        | named("linear1.", layer.feed_forward.input)
        | named("linear2.", layer.feed_forward.output)
        | named(last_norm, layer.feed_forward.norm)
    )


def stock(kind, options, sizes):
    first = options.layer_norm == "pre"
    return kind(sizes.width, sizes.heads, sizes.feed_forward, dropout=0, norm_first=first)


def states(options, encoder, words):
    x = words + positions(*words.shape).to(words)
    for layer in encoder.layers:
        plain = stock(nn.TransformerEncoderLayer, options, options.encoder)
        x = torch.func.functional_call(plain, shared_weights(layer, "norm2."), x, strict=True)
    return encoder.norm(x)


def logits_and_attention(backbone, source, target, from_latent=0):
    options, decoder = backbone.options, backbone.decoder
    words = embed(options, backbone.source_embedding, source)
    h = states(options, backbone.encoder, words)
    x = embed(options, decoder.embedding, torch.cat([torch.tensor([EOS]), target[:-1]]))
    x = x + positions(*x.shape).to(x) + from_latent
    later = nn.Transformer.generate_square_subsequent_mask(len(x), dtype=x.dtype)
    seen = []

    def record(module, inputs, _):
        seen.append(module.forward(*inputs, need_weights=True)[1])

    for number, layer in enumerate(decoder.layers):
        weights = shared_weights(layer, "norm3.") | named("norm2.", layer.to_source.norm)
        weights |= named("multihead_attn.out_proj.", layer.to_source.output)
        for part in ("weight", "bias"):
            from_source = getattr(decoder.keys_and_values, part).chunk(len(decoder.layers))[number]
            query = getattr(layer.to_source.input, part)
            weights[f"multihead_attn.in_proj_{part}"] = torch.cat([query, from_source])
        plain = stock(nn.TransformerDecoderLayer, options, options.decoder)
        plain.multihead_attn.register_forward_hook(record)
        x = torch.func.functional_call(plain, weights, (x, h, later), strict=True)
    x = decoder.norm(x)
    if options.readout == "lexical":
        x = x + LEXICAL_GAIN * seen[-1] @ words
    return options.embed_gain * (x @ decoder.embedding.weight.t() + decoder.word_bias), seen[-1]
