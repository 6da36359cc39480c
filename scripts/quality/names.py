"""How many unseen names and numbers a model keeps, when they are put into English sentences."""

import argparse
import random
import re
from pathlib import Path

from fairseq_mmvnmt import Translator
from fairseq_mmvnmt.text.lines import read_lines

NAMES = [
    "Abernathy",
    "Adeyemi",
    "Akhtar",
    "Anneliese",
    "Baptiste",
    "Bjornsson",
    "Castellano",
    "Chidi",
    "Dimitrov",
    "Eleni",
    "Fujimoto",
    "Gallagher",
    "Guadalupe",
    "Haruki",
    "Ibrahim",
    "Ingrid",
    "Jankowski",
    "Kavita",
    "Kwame",
    "Lindqvist",
    "Mbeki",
    "Nakamura",
    "Nguyen",
    "Okafor",
    "Oleksandr",
    "Papadopoulos",
    "Quentin",
    "Rajesh",
    "Rosalind",
    "Schumacher",
    "Siobhan",
    "Takeshi",
    "Thandiwe",
    "Ulrike",
    "Vasquez",
    "Wojciech",
    "Xiomara",
    "Yusuf",
    "Zeynep",
    "Zhang",
]
_PERSON = re.compile(r"\b[Aa] (?:young |little )?(?:man|woman|boy|girl|person|child)\b(?!')")
_COUNT = re.compile(r"\b(?:[Tt]wo|[Tt]hree|[Ff]our|[Ff]ive)\b(?= )")


def with_name(sentence: str, name: str, draws: random.Random) -> str:
    if (people := list(_PERSON.finditer(sentence))) and draws.random() < 0.7:
        person = draws.choice(people)
        return sentence[: person.start()] + name + sentence[person.end() :]
    return f"{sentence.rstrip('. ')} {draws.choice(['with', 'next to', 'in front of'])} {name}."


def with_number(sentence: str, number: str, draws: random.Random) -> str:
    if _COUNT.search(sentence):
        return _COUNT.sub(number, sentence, count=1)
    if (person := _PERSON.search(sentence)) and draws.random() < 0.7:
        return f"{sentence[: person.end()]} wearing number {number}{sentence[person.end() :]}"
    return f"{sentence.rstrip('. ')} {draws.choice(['in', 'near house number'])} {number}."


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.quality.names", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("train", type=Path, help="its English training text, for what is unseen")
    parser.add_argument("valid", type=Path, help="raw English, of which 200 sentences are taken")
    parser.add_argument("--show", action="store_true", help="print those that were not kept")
    args = parser.parse_args()

    draws, translator = random.Random(1), Translator.load(args.model)
    seen = {word for line in read_lines(args.train) for word in re.findall(r"\w+", line.lower())}
    sentences = draws.sample(list(read_lines(args.valid)), 200)
    numbers = [str(draws.randrange(10**n, 10 ** (n + 1))) for n in (1, 2, 2, 3, 3, 4) * 100]
    for kind, choices, insert in (("names", NAMES, with_name), ("numbers", numbers, with_number)):
        items = draws.choices([item for item in choices if item.lower() not in seen], k=200)
        sources = [insert(line, item, draws) for line, item in zip(sentences, items, strict=True)]
        found = zip(items, sources, translator.translate(sources), strict=True)
        lost = [f"{x}\n    {y}" for item, x, y in found if item not in re.findall(r"\w+", y)]
        print(*lost * args.show, f"{kind}: {1 - len(lost) / 200:.1%} kept", sep="\n")


if __name__ == "__main__":
    main()
