from fairseq.models import register_model, register_model_architecture
from fairseq.models.lstm import LSTMModel, base_architecture
from torch import nn


@register_model("seeing_lstm")
class SeeingLSTM(LSTMModel):
    takes_images = True

    @classmethod
    def build_model(cls, args, task):
        model = super().build_model(args, task)
        model.from_image = nn.Linear(task.image_width, len(task.target_dictionary))
        return model

    def forward(self, src_tokens, src_lengths, prev_output_tokens, images):
        logits, attention = super().forward(src_tokens, src_lengths, prev_output_tokens)
        return logits + self.from_image(images.features / 100).unsqueeze(1), attention


register_model_architecture("seeing_lstm", "seeing_lstm")(base_architecture)
