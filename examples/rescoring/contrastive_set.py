"""Makes an English-German contrastive set to tune on, from captions and their photographs.

python examples/rescoring/contrastive_set.py CAPTIONS.en IMAGE_LIST PHOTOS FOLDER

The nouns are those of examples/ambiguity/en-de.toml, and the predicates are model-written.
A photograph counts as showing a reading if its caption begins with that one and names no other.
"""

import itertools
import random
import re
import sys
from pathlib import Path

from fairseq_mmvnmt.ambiguity.table import Reading, read_table
from fairseq_mmvnmt.files import new_folder
from fairseq_mmvnmt.text.lines import read_lines, write_lines

TABLE = Path(__file__).parents[1] / "ambiguity/en-de.toml"
NOUNS, PHOTOGRAPHS, LINES_A_READING = 24, 32, 8  # PHOTOGRAPHS of each reading
PREDICATES = [
    ("is smiling.", "lächelt."),
    ("is standing there.", "steht da."),
    ("is looking around.", "schaut sich um."),
    ("is very busy.", "ist sehr beschäftigt."),
    ("poses for a picture.", "posiert für ein Foto."),
    ("is on the way.", "ist unterwegs."),
]


def shows(caption: str, own: Reading, other: Reading) -> bool:
    named = re.search(rf"\b({'|'.join(other.source + other.shown_by)})\b", caption)
    return not named and caption.startswith(tuple(f"{phrase} " for phrase in own.source))


def main(captions: Path, listed: Path, photos: Path, output: Path) -> None:
    table, draws = read_table(TABLE), random.Random(1)
    pairs = zip(map(str.lower, read_lines(captions)), read_lines(listed), strict=True)
    here = [(caption, name) for caption, name in pairs if name and (photos / name).is_file()]
    shown = [
        draws.sample([name for caption, name in here if shows(caption, *readings)], PHOTOGRAPHS)
        for readings in (table.readings, table.readings[::-1])
    ]
    rows, nouns = [], draws.sample(sorted(table.words), NOUNS)
    for noun, (english, german) in zip(nouns, itertools.cycle(PREDICATES)):
        source = f"{'An' if noun[0] in 'aeiou' else 'A'} {noun} {english}"
        forms = zip(["Ein", "Eine"], table.words[noun], strict=True)
        targets = [f"{article} {word} {german}" for article, word in forms]
        for reading in (0, 1):
            for name in draws.sample(shown[reading], LINES_A_READING):
                rows.append((source, targets[reading], targets[1 - reading], name))
    with new_folder(output) as folder:
        files = "src.en", "correct.de", "incorrect.de", "img.order"
        for file, lines in zip(files, zip(*rows, strict=True), strict=True):
            write_lines(folder / file, lines)
        (folder / "images").symlink_to(photos.resolve())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
