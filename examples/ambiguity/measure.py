"""What `mmvnmt probe --contrastive` leaves out, for an English to German model.

usage: measure.py MODEL STORE SET

SET is laid out as CoMMuTE. Its sources begin "A cyclist" or the like, and its photographs are in
STORE. This prints how often the text wins, and how often draws of z give both readings.
"""

import re
import sys
from pathlib import Path

from fairseq_mmvnmt.inference.translator import Translator
from fairseq_mmvnmt.text.lines import read_lines

SUBJECT = re.compile(r"An? (\w+) (.*)\.")
STATED = {
    "male, female": (r"A male \1 \2.", r"A female \1 \2."),
    "man, woman": (r"A man \2.", r"A woman \2."),
    "his, her": (r"The \1 \2 with his dog.", r"The \1 \2 with her dog."),
}
DRAWS = 8


def gender(translation: str) -> int | None:
    """0 for masculine and 1 for feminine, by the first word."""
    return {"ein": 0, "der": 0, "eine": 1, "die": 1}.get(translation.split()[0].lower())


def main(model: Path, store: Path, folder: Path) -> None:
    translator = Translator.load(model, image_features=store)
    sources, correct, photos = (
        list(read_lines(folder / name)) for name in ("src.en", "correct.de", "img.order")
    )
    opposite = [int(gender(line) == 0) for line in correct]
    for name, forms in STATED.items():
        stating = [SUBJECT.sub(forms[g], s) for s, g in zip(sources, opposite, strict=True)]
        found = map(gender, translator.translate(stating, photos))
        kept = sum(g == stated for g, stated in zip(found, opposite, strict=True))
        print(f"{name}: {kept} of {len(sources)} follow the text against the photograph")

    dressed = [SUBJECT.sub(r"The \1 in a red shirt \2.", source) for source in sources]
    red = sum(bool(re.search(r"\brot", line)) for line in translator.translate(dressed, photos))
    print(f"a red shirt: {red} of {len(sources)} stay red")

    draws = translator.sample(sorted(set(sources)), count=DRAWS)
    both = sum({0, 1} <= {gender(draw.text) for draw in line} for line in draws)
    print(f"no photograph: {DRAWS} draws give both readings for {both} of {len(draws)} sentences")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
