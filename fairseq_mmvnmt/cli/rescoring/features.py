"""The options that name features, and those that say what the features are shown."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_mmvnmt.cli.arguments import by_name
from fairseq_mmvnmt.cli.images import add_images, image_source
from fairseq_mmvnmt.cli.models import add_user_dir, members
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.text.nbest.merging import Inputs, merged
from fairseq_mmvnmt.text.nbest.reading import name_of

if TYPE_CHECKING:
    from fairseq_mmvnmt.rescoring.columns import Candidates
    from fairseq_mmvnmt.rescoring.feature import Context, Feature

_MODELS = {
    "--forward": "scores the candidate, given the source",
    "--backward": "scores the source, given the candidate",
    "--language-model": "scores the candidate alone",
}
_OTHERS = "mapping", "sentence_encoder", "image_text_model", "feature"


def add_features(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "features, each optional",
        "A MODEL is exported, a checkpoint, A:B for an ensemble, or a Hugging Face model. "
        "A NAME is OWNER/NAME on the Hugging Face hub, or a folder.",
    )
    for flag, text in _MODELS.items():
        group.add_argument(flag, type=members, metavar="MODEL", help=text)
    group.add_argument("--data", type=Path, help="the folder that checkpoints were trained on")
    group.add_argument("--backward-data", type=Path, metavar="DATA", help="if that is another")
    add_languages(group)
    group.add_argument("--mapping", type=Path, metavar="MAP.npz", help="from `rescore map`")
    add_sentence_encoder(group)
    group.add_argument(
        "--image-text-model",
        metavar="NAME",
        help="compares candidates with the photograph; `default` is SigLIP 2",
    )
    group.add_argument(
        "--feature",
        action="append",
        default=[],
        metavar="NAME[=ARGUMENT]",
        help="one that --user-dir adds",
    )
    group.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="your own numbers: one for each line of `rescore merge`",
    )
    add_user_dir(group)
    add_no_cache(group)
    add_images(parser)


def add_languages(parser: Any) -> None:
    parser.add_argument(
        "--languages",
        nargs=2,
        metavar=("SOURCE", "TARGET"),
        help="of the lists, for a Hugging Face model or a contrastive set that has several",
    )


def add_sentence_encoder(parser: Any) -> None:
    parser.add_argument(
        "--sentence-encoder",
        metavar="NAME",
        help="compares candidates with the source, such as sentence-transformers/LaBSE",
    )


def add_no_cache(parser: Any) -> None:
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")


def names_features(args: argparse.Namespace) -> bool:
    models = (flag[2:].replace("-", "_") for flag in _MODELS)
    return any(getattr(args, option) for option in (*models, *_OTHERS))


def named_features(args: argparse.Namespace) -> list["Feature"]:
    from fairseq_mmvnmt.rescoring.catalogue import users_feature
    from fairseq_mmvnmt.rescoring.features.image_text import ImageText
    from fairseq_mmvnmt.rescoring.features.mapped_cosine import MappedCosine
    from fairseq_mmvnmt.rescoring.features.sentence_cosine import SentenceCosine
    from fairseq_mmvnmt.rescoring.features.translation import Backward, Forward, LanguageModel
    from fairseq_mmvnmt.rescoring.hashed_file import HashedFile, check_opposite

    data = {Forward: args.data, Backward: args.backward_data or args.data, LanguageModel: args.data}
    scores = {
        kind: kind.named(locations, folder, args.languages or ())
        for kind, folder in data.items()
        if (locations := getattr(args, kind.name))
    }
    own = [
        one.models[0]
        for one in map(scores.get, (Forward, Backward))
        if one and isinstance(one.models, list)
    ]
    if len(own) == 2:
        check_opposite(*own)
    features: list[Feature] = [*scores.values()]
    if args.mapping:
        features.append(MappedCosine(HashedFile.of(args.mapping)))
    if args.sentence_encoder:
        features.append(SentenceCosine.named(args.sentence_encoder))
    if args.image_text_model:
        features.append(ImageText.named(args.image_text_model))
    features += map(users_feature, args.feature)
    if len({feature.name for feature in features}) < len(features):
        raise InputError("--feature names one feature twice.")
    return features


def context(args: argparse.Namespace, features: Sequence["Feature"]) -> "Context":
    from fairseq_mmvnmt.rescoring.cache import Cache
    from fairseq_mmvnmt.rescoring.feature import Context
    from fairseq_mmvnmt.rescoring.features.translation import data_folder_of
    from fairseq_mmvnmt.rescoring.input_images import InputImages

    source = replace(image_source(args), data=data_folder_of(features))
    images = InputImages.of_options(source, args.source, args.image_mode)
    cache = Cache(not args.no_cache)
    return Context(images, cache, args.source, bool(args.source), not args.user_dir)


def candidates(args: argparse.Namespace, lists: Inputs, shown: "Context") -> "Candidates":
    from fairseq_mmvnmt.rescoring.columns import Candidates

    columns = by_name("--column", args.column)
    if odd := [name for name in columns if not re.fullmatch(r"[\w-]+", name)]:
        raise InputError(f"{odd[0]!r} cannot name a column; use letters, digits, _ and -.")
    return Candidates(merged(lists), list(map(name_of, lists.lists)), shown, columns)
