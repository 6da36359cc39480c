"""Gated fusion (Wu et al., arXiv:2105.14462), and the gate that selective attention shares."""

from torch import Tensor, nn

from fairseq_mmvnmt.modules.backbone import Widths
from fairseq_mmvnmt.modules.image import Fused, FusionOptions, ImageFusion, ImageProjection, Images
from fairseq_mmvnmt.modules.kernels import Linear


class Gate(nn.Module):
    """λ_i = sigmoid(U h_i + V v_i + b), a value for each dimension of each state."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.text = Linear(width, width)
        self.image = Linear(width, width, bias=False)

    def forward(self, states: Tensor, image: Tensor) -> Tensor:
        """`states` is (batch, length, width), and `image` has that length or 1."""
        return (self.text(states) + self.image(image)).sigmoid()


def feature_gain(options: FusionOptions, image_width: int) -> float:
    """Takes a vector of unit length to entries of about 1, as the papers' features have.

    An optimiser's step changes a layer's output in proportion to its input.
    """
    return 1 if options.image_norm == "none" else image_width**0.5


class GatedFusion(ImageFusion):
    """h_i + λ_i ⊙ h_π."""

    fits_cuda_graphs = True

    def __init__(self, options: FusionOptions, image_width: int, widths: Widths) -> None:
        super().__init__(options, image_width, widths)
        self.projection = ImageProjection(options, image_width, widths.states)
        self.gain = feature_gain(options, image_width)
        self.projection.linear.weight.data /= self.gain
        self.gate = Gate(widths.states)

    def into_states(self, states: Tensor, images: Images) -> Fused:
        image = self.projection(Images(self.gain * images.features, images.present)).unsqueeze(1)
        gate = self.gate(states, image)
        return Fused(states + gate * image, gate)

    def start_without_effect(self) -> None:
        self.projection.linear.weight.zero_()
