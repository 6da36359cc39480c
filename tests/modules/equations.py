"""The paper's equations, for one sentence and one word at a time, on torch's own GRU cell."""

import torch
import torch.nn.functional as F
from torch.distributions import Normal

from fairseq_mmvnmt.modules.cgru.decoder import LEXICAL_GAIN
from fairseq_mmvnmt.modules.embedding import LOOKUP_GAIN, SOFTMAX_GAIN


def gru_cell(x, state, input_weight, input_bias, recurrent):
    return torch.gru_cell(
        x[None], state[None], input_weight, recurrent.weight, input_bias, recurrent.bias
    )[0]


def dense(layer, x):
    return F.linear(x, layer.weight, layer.bias)


def embed(embedding, tokens):
    return LOOKUP_GAIN * embedding.weight[tokens] * embedding.weight.size(1) ** 0.5


def annotations(encoder, words):
    def run(gru, inputs):
        states = [inputs.new_zeros(gru.recurrent.in_features)]
        for x in inputs:
            states.append(gru_cell(x, states[-1], gru.input.weight, gru.input.bias, gru.recurrent))
        return torch.stack(states[1:])

    return torch.cat(
        [run(encoder.forwards, words), run(encoder.backwards, words.flip(0)).flip(0)], 1
    )


def gaussian(network, vectors):
    weight = torch.cat([layer.weight for layer in network.inputs.values()], 1)
    u = torch.tanh(weight @ torch.cat([vectors[name] for name in network.inputs]) + network.bias)
    return Normal(dense(network.mean, u), dense(network.log_variance, u).exp().sqrt())


def projected(network, image):
    """`image` is None for a sentence that has none."""
    if image is None:
        return network.image.projection.absent
    return dense(
        network.image.projection.linear, (image / image.norm()).to(network.image.projection.absent)
    )


def prior_and_posterior(network, source, image, target):
    source_words = embed(network.backbone.source_embedding, source)
    target_words = embed(network.backbone.decoder.embedding, target)
    vectors = {
        "source": annotations(network.backbone.encoder, source_words).mean(0),
        "target": annotations(network.target_encoder, target_words).mean(0),
    }
    if network.image is not None:
        vectors["image"] = projected(network, image)
    p, q = gaussian(network.latent.prior, vectors), gaussian(network.latent.posterior, vectors)
    if network.latent.relative:
        q = Normal(p.mean + p.stddev * q.mean, p.stddev * q.stddev)
    return p, q


def logits_and_attention(network, source, target, z, first_word=None):
    decoder = network.backbone.decoder
    gates = 3 * decoder.first.in_features
    input_1, l_y = decoder.word.weight[:gates], decoder.word.weight[gates:]
    input_2, l_c = decoder.values.weight[:gates], decoder.values.weight[gates:]
    readout_bias = decoder.word.bias[gates:] + decoder.values.bias[gates:]

    words = embed(network.backbone.source_embedding, source)
    if first_word is not None:
        words = torch.cat([first_word[None], words])
    h = annotations(network.backbone.encoder, words)
    meaning = h.new_zeros(0)
    if z is not None:
        meaning = torch.tanh(dense(network.latent.meaning, z))
        input_2 = torch.cat([input_2, network.latent.to_decoder.weight], 1)
    state = torch.tanh(dense(decoder.initial, h.mean(0)))
    word = h.new_zeros(l_y.size(1))
    logits, attention = [], []
    for token in target:
        first = gru_cell(word, state, input_1, decoder.word.bias[:gates], decoder.first)
        energies = torch.tanh(dense(decoder.query, first) + dense(decoder.keys, h)) @ decoder.energy
        attention.append(energies.softmax(0))
        context = attention[-1] @ h
        both = torch.cat([context, meaning])
        state = gru_cell(both, first, input_2, decoder.values.bias[:gates], decoder.second)
        readout = dense(decoder.from_state, state) + l_y @ word + l_c @ context + readout_bias
        if network.backbone.options.readout == "lexical":
            readout = readout + LEXICAL_GAIN * attention[-1] @ words
        else:
            readout = readout.tanh()
        logits.append(SOFTMAX_GAIN * (decoder.embedding.weight @ readout + decoder.word_bias))
        word = embed(decoder.embedding, token)
    return torch.stack(logits), torch.stack(attention)
