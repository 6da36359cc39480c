"""Whether a model loads, and fits a data folder's images."""

from fairseq_mmvnmt.data.stored_text import find_prefix, stored_sentences
from fairseq_mmvnmt.images.source import ImageSource
from fairseq_mmvnmt.inference.loading import load_engine
from fairseq_mmvnmt.portable.model import Conditions


def examine_model(location: str, images: ImageSource) -> str:
    model, data = load_engine([location], images.data), images.data
    languages = model.source.language, model.target.language
    if data is None:
        return f"translates {'-'.join(languages)}, and is whole"
    if (needs := model.image_needs(Conditions())) and find_prefix(data, "valid", *languages):
        count = len(stored_sentences(data, "valid", model.source, model.target.language))
        images.of_splits({"valid": count}).served_to(needs, seed=1)
    return f"translates {'-'.join(languages)}, and fits this folder"
