"""All that is saved of a model beside its weights, and whether two models go together."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from fairseq_mmvnmt.data.masking import NO_MASK
from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.images.needs import IMAGE_MODES, FeatureKind
from fairseq_mmvnmt.modules.options import flag, option, parse_options
from fairseq_mmvnmt.portable.architectures import find_architecture
from fairseq_mmvnmt.portable.migrations import VERSION, migrated_config
from fairseq_mmvnmt.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class TrainingFacts:
    """What training writes down. A text is empty if fairseq's own task did the training."""

    format_version: int = VERSION
    languages: str = ""  # such as "en-de"
    source_dictionary_hash: str = ""
    target_dictionary_hash: str = ""
    trained_source_mask: str = NO_MASK
    image_width: int | None = None  # None if it was trained with no features at all
    image_patches: int = 0  # of each image, if it reads those; the width is then a patch's
    image_extractor: str = ""
    trained_image_mode: str = option("real", "", choices=IMAGE_MODES)


@dataclass(frozen=True)
class Description:
    architecture: str
    options: Mapping[str, Any]  # all of that architecture's
    facts: TrainingFacts

    @staticmethod
    def from_config(config: Mapping[str, Any], origin: object) -> "Description":
        """From the flat form, which is a checkpoint's `cfg.model`, of any version."""
        config = migrated_config(config, origin)
        for key, value in config.items():
            if isinstance(value, str) and "${" in value:  # fairseq would evaluate it
                raise InputError(f"{origin}: {key} is an expression, not a value: {value[:60]!r}")
        options = find_architecture(config.get("_name")).complete(config)
        return Description(config["_name"], options, parse_options(TrainingFacts, config))

    def to_config(self) -> dict[str, Any]:
        return {"_name": self.architecture, **self.options, **asdict(self.facts)}

    @property
    def feature_kind(self) -> FeatureKind | None:
        facts = self.facts
        if facts.image_width is None:
            return None
        return FeatureKind(facts.image_width, facts.image_extractor or None, facts.image_patches)

    def check_reads(
        self, languages: str, source: Vocabulary, target: Vocabulary, where: object
    ) -> None:
        """Refuse dictionaries, or a direction, that it was not trained with."""
        facts = self.facts
        for side, saved, given in (
            ("source", facts.source_dictionary_hash, source),
            ("target", facts.target_dictionary_hash, target),
        ):
            if saved and saved != given.hash:
                raise InputError(
                    f"The model was trained with another {side} dictionary than the one in "
                    f"{where}. Use the data folder that it was trained on; `mmvnmt prepare` "
                    "can add a split to it."
                )
        if facts.languages and facts.languages != languages:
            first, _, second = facts.languages.partition("-")
            raise InputError(
                f"The model translates {facts.languages}, not {languages}. An ensemble's members "
                f"must agree, and fairseq's commands need -s {first} -t {second}."
            )

    def check_weights_mean_the_same(self, other: "Description", origin: object) -> None:
        """Refuse to take weights from `other`. Some options change no tensor's shape."""
        ours, theirs = (find_architecture(d.architecture) for d in (self, other))
        if not issubclass(ours.backbone, theirs.backbone) or (
            theirs.image and not issubclass(ours.image or object, theirs.image)
        ):
            raise InputError(
                f"{origin} ({other.architecture}) has parts that this {self.architecture} lacks."
            )
        for entry, _, _ in theirs.option_fields:
            saved = other.options[entry.name]
            own = self.options.get(entry.name, saved)
            if own != saved and not entry.metadata.get("adjustable"):
                raise InputError(
                    f"{origin} has {flag(entry.name)} {saved}, and this model {own}. "
                    "They must be equal for its weights to mean the same."
                )
        kinds = other.feature_kind, self.feature_kind
        if kinds[0] and kinds[1] and not kinds[0].fits(kinds[1]):
            raise InputError(f"{origin} takes {kinds[0]}, and this model {kinds[1]}.")
