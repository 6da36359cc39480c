import random

import pytest

from fairseq_mmvnmt.text.casing import CASE_MARKS, Casing
from fairseq_mmvnmt.text.lines import read_lines

LOWER, TITLE, UPPER = CASE_MARKS
GERMAN = Casing.learn(f"Ein Hund mit einem iPod sieht {noun}." for noun in ("Gras", "Bäume", "Öl"))
ENGLISH = Casing.learn(f"A dog in the USA sees {noun}." for noun in ("grass", "trees", "oil"))


@pytest.mark.parametrize(
    ("casing", "line", "marked"),
    [
        (GERMAN, "Mit einem iPod sieht Kowalski Hund.", "mit einem ipod sieht kowalski hund."),
        (GERMAN, "„ein HUND sieht schön“", f"„ein{LOWER} hund{UPPER} sieht schön{LOWER}“"),
        (ENGLISH, "The USA sees Kowalski's dog", f"the usa sees kowalski{TITLE}'s dog"),
        (ENGLISH, "2 dogs, McCoy and İpek", f"2 dogs{LOWER}, McCoy and İpek"),
    ],
)
def test_only_unexpected_case_is_marked(casing, line, marked):
    assert casing.mark(line) == marked
    assert casing.restore(marked) == line


@pytest.mark.parametrize("seed", range(10))
def test_any_line_comes_back(seed):
    draws = random.Random(seed)
    for _ in range(300):
        line = "".join(draws.choices([*"aAßẞİıiIσςΣǅǆ犬\u0308²1_ .-", "ein", "iPod"], k=9))
        for casing in (GERMAN, ENGLISH):
            assert casing.restore(casing.mark(line)) == line


def test_marks_that_a_model_misplaces_never_show():
    assert ENGLISH.restore(f"{TITLE}a dog{TITLE}{UPPER} .{LOWER}") == "A Dog ."


@pytest.mark.parametrize("language", ["en", "de", "fr"])
def test_multi30k_comes_back_and_needs_few_marks(real_data, language):
    casing = Casing.learn(read_lines(real_data / f"multi30k/raw/train.{language}.gz"))
    lines = list(read_lines(real_data / f"multi30k/raw/val.{language}.gz"))
    marked = list(map(casing.mark, lines))
    assert list(map(casing.restore, marked)) == lines
    assert sum(map("".join(marked).count, CASE_MARKS)) < len(lines) / 2
