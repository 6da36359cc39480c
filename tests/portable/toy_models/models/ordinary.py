from fairseq.models import FairseqEncoder, register_model, register_model_architecture
from fairseq.models.lstm import LSTMModel, base_architecture
from torch import nn


class SeeingEncoder(FairseqEncoder):
    def __init__(self, text, image_width):
        super().__init__(text.dictionary)
        self.text, self.from_image = text, nn.Linear(image_width, text.output_units)

    def forward(self, src_tokens, src_lengths, images):
        states, *rest = self.text(src_tokens, src_lengths)
        return states + self.from_image(images.features / 100), *rest

    def reorder_encoder_out(self, encoder_out, new_order):
        return self.text.reorder_encoder_out(encoder_out, new_order)


@register_model("seeing_lstm")
class SeeingLSTM(LSTMModel):
    takes_images = True

    @classmethod
    def build_model(cls, args, task):
        model = super().build_model(args, task)
        if args.arch == "seeing_lstm":
            model.encoder = SeeingEncoder(model.encoder, task.image_width)
        return model

    def forward(self, src_tokens, src_lengths, prev_output_tokens, images):
        return self.decoder(prev_output_tokens, self.encoder(src_tokens, src_lengths, images))


for name in ("seeing_lstm", "lstm_with_a_blind_encoder"):
    register_model_architecture("seeing_lstm", name)(base_architecture)
