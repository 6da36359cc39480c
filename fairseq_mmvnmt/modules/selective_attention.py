"""Selective attention (Li et al., arXiv:2203.09173): each source word looks at the patches."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fairseq_mmvnmt.modules.backbone import Widths
from fairseq_mmvnmt.modules.dropout import Dropout
from fairseq_mmvnmt.modules.gated_fusion import Gate, feature_gain
from fairseq_mmvnmt.modules.image import Fused, FusionOptions, ImageFusion, Images
from fairseq_mmvnmt.modules.kernels import at_least_float32
from fairseq_mmvnmt.modules.options import rate, width


class SelectiveAttention(ImageFusion):
    """(1 - λ_i) ⊙ h_i + λ_i ⊙ a_i, where a_i is what one head finds for h_i among the patches."""

    @dataclass(frozen=True)
    class Options(FusionOptions):
        patch_attention_dim: int = width(128, "width of the attention over the patches")
        patch_dropout: float = rate(0.1, "dropout on the patches' features")
        patch_attention_dropout: float = rate(0.1, "dropout on the attention over the patches")

    reads_patches = True
    replaces_text: Tensor  # False after a warm start, which makes it h_i + λ_i ⊙ a_i

    def __init__(self, options: Options, image_width: int, widths: Widths) -> None:
        super().__init__(options, image_width, widths)
        # torch's own layers, as a batch may have no image and ours need at least one row.
        self.query = nn.Linear(widths.states, options.patch_attention_dim)
        self.key = nn.Linear(image_width, options.patch_attention_dim, bias=False)
        self.value = nn.Linear(image_width, options.patch_attention_dim)
        self.output = nn.Linear(options.patch_attention_dim, widths.states)
        self.gain = feature_gain(options, image_width)
        self.absent = nn.Parameter(torch.zeros(widths.states))  # a_i where there is no image
        self.gate = Gate(widths.states)
        self.patch_dropout = Dropout(options.patch_dropout)
        self.attention_dropout = Dropout(options.patch_attention_dropout)
        self.register_buffer("replaces_text", torch.tensor(True))

    def into_states(self, states: Tensor, images: Images) -> Fused:
        rows = images.present.nonzero().squeeze(1)  # the other sentences cost nothing
        patches = self.patch_dropout(images.features[rows].mul_(self.gain))
        found, weights = self._attend(states[rows], patches)
        attended = self.absent.to(found.dtype).expand_as(states).index_copy(0, rows, found)
        gate = self.gate(states, attended)
        looks = weights.new_zeros(states.size(0), *weights.shape[1:])
        fused = states + gate * (attended - self.replaces_text * states)
        return Fused(fused, gate, looks.index_copy_(0, rows, weights.detach()))

    def _attend(self, states: Tensor, patches: Tensor) -> tuple[Tensor, Tensor]:
        """a_i (images, length, Widths.states), and the weights (images, length, patches)."""
        energies = self.query(states) @ self.key(patches).mT
        weights = (at_least_float32(energies) * self.key.out_features**-0.5).softmax(2)
        values = self.value(patches)
        return self.output(self.attention_dropout(weights).to(values.dtype) @ values), weights

    def start_without_effect(self) -> None:
        """A sigmoid never shuts, so the paper's mixture would always lose some of the text."""
        self.output.weight.zero_()
        self.output.bias.zero_()
        self.replaces_text.fill_(False)
