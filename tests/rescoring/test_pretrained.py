"""Hugging Face models as features, against what their own libraries say of one text at a time."""

import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image

from fairseq_mmvnmt import Rescorer
from fairseq_mmvnmt.rescoring.pretrained.plain_text import as_written
from fairseq_mmvnmt.text.nbest.reading import read_nbest
from tests.helpers import mmvnmt, write, write_photos

SOURCES = ["a dog runs .", "a cat sits"]
CANDIDATES = [["ein hund läuft .", "ein katze läuft .", "rot"], ["katze sitzt", "hund sitzt", ""]]
LISTS = "--nbest list --per-sentence 3 --source source"


@pytest.fixture(autouse=True)
def files(columns_of):
    write("source", SOURCES), write("list", [text for texts in CANDIDATES for text in texts])
    write_photos(Path(), ["a.png", "b.png"]), write("images", ["a.png", "b.png"])


def loaded(auto_class, folder):
    import transformers

    network = getattr(transformers, auto_class).from_pretrained(folder).requires_grad_(False)
    return network, transformers.AutoTokenizer.from_pretrained(folder)


def assert_column(found, name, expected):
    for source, texts, columns in zip(SOURCES, CANDIDATES, found, strict=True):
        values = [columns[text][name] for text in texts]
        assert values == pytest.approx([float(expected(source, text)) for text in texts], abs=1e-4)


def test_a_translation_model_scores_both_ways(columns_of, pretrained):
    network, words = loaded("AutoModelForSeq2SeqLM", pretrained / "t5")

    def mean(given, scored):
        return -network(**words(given, text_target=scored, return_tensors="pt")).loss

    found = columns_of(f"{LISTS} --forward {pretrained}/t5 --languages en de")
    assert_column(found, "forward.mean", lambda x, y: mean(f"en de : {x}", y))
    found = columns_of(f"{LISTS} --backward {pretrained}/t5 --languages en de")
    assert_column(found, "backward", lambda x, y: mean(f"de en : {y}", x) * (len(x.split()) + 1))


def test_a_translation_models_lists_are_its_beams(pretrained):
    write("source", [SOURCES[0], "", SOURCES[1], SOURCES[0]])
    model = f"{pretrained}/t5 --languages en de"
    assert mmvnmt(f"rescore search --model {model} -i source --beam 3 -o found") == 0
    lists = [found.entries for found in read_nbest(Path("found"))]
    network, words = loaded("AutoModelForSeq2SeqLM", pretrained / "t5")
    options = {"num_beams": 3, "max_length": 3 * 8 + 10, "early_stopping": True}
    best = network.generate(**words(f"en de : {SOURCES[0]}", return_tensors="pt"), **options)
    assert lists[0][0].text == words.decode(best[0], skip_special_tokens=True)
    assert [len(entries) for entries in lists] == [3, 1, 3, 3]
    assert lists[0] == lists[3] != lists[2]


def test_a_model_of_many_languages_is_told_both(columns_of, capsys):
    import transformers as hf

    codes = ["eng_Latn", "deu_Latn", "fra_Latn"]
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *"abcdefghijklmnopqrstuvwxyzä."]
    words = hf.NllbTokenizer({p: i for i, p in enumerate(pieces)}, [], extra_special_tokens=codes)
    sizes = {
        f"{side}_{n}": 2
        for side in ("encoder", "decoder")
        for n in ("layers", "attention_heads", "ffn_dim")
    }
    torch.manual_seed(0)
    config = hf.M2M100Config(vocab_size=len(words), d_model=8, init_std=0.5, **sizes)
    network = hf.M2M100ForConditionalGeneration(config).eval().requires_grad_(False)
    network.save_pretrained("nllb"), words.save_pretrained("nllb")
    words.src_lang, words.tgt_lang = codes[2], codes[1]

    def mean(source, text):
        return -network(
            **words(as_written(source), text_target=as_written(text), return_tensors="pt")
        ).loss

    found = columns_of(f"{LISTS} --forward nllb --languages fra_Latn deu_Latn")
    assert_column(found, "forward.mean", mean)
    assert (
        mmvnmt("rescore search --model nllb -i source --beam 2 --languages fra_Latn deu_Latn") == 0
    )
    assert len(capsys.readouterr().out.splitlines()) == 4
    assert mmvnmt(f"rescore apply {LISTS} --forward nllb --languages en de") == 1
    assert "has no language with the code 'en'" in capsys.readouterr().err


def test_a_language_model_needs_no_source(columns_of, pretrained):
    network, words = loaded("AutoModelForCausalLM", pretrained / "gpt2")

    def mean(_, text):
        tokens = torch.tensor([[words.eos_token_id, *words(text).input_ids]])
        return -network(tokens, labels=tokens).loss

    found = columns_of(f"--nbest list --per-sentence 3 --language-model {pretrained}/gpt2")
    assert_column(found, "language_model.mean", mean)


def test_a_sentence_encoder_gives_the_cosine_and_a_row_of_the_table(columns_of, pretrained, capsys):
    network, words = loaded("AutoModel", pretrained / "bert")

    def cosine(*texts):
        vectors = [network(**words(text, return_tensors="pt"))[0][0].mean(0) for text in texts]
        return torch.cosine_similarity(*vectors, 0)

    encoder = f"--sentence-encoder {pretrained}/bert"
    assert_column(columns_of(f"{LISTS} {encoder}"), "sentence_encoder", cosine)

    write("nmt", ["rot rot", "rot rot"]), write("copies", SOURCES), write("source", SOURCES)
    lists = "--smt nmt --nmt copies --source source --reference copies --trust-order"
    assert mmvnmt(f"rescore table {lists} {encoder}") == 0
    assert f"| sentence encoder |{' 0.00 |' * 4}{' 100.00 |' * 5}" in capsys.readouterr().out


def test_the_tables_columns_can_be_fewer(pretrained, capsys):
    write("smt", ["0\t0\trot", f"0\t-1\t{SOURCES[0]}"])
    write("nmt", ["hund"]), write("source", SOURCES[:1])
    lists = "--smt smt --nmt nmt --source source --reference source --tokenize none"
    assert (
        mmvnmt(f"rescore table {lists} --sentence-encoder {pretrained}/bert --smt-sizes 1 2") == 0
    )
    printed = capsys.readouterr().out
    assert "| SMT candidates | 1 | 2 | 0 | 1 | 2 |" in printed
    assert "| sentence encoder | 0.00 | 100.00 | 0.00 | 0.00 | 100.00 |" in printed


def test_the_image_alone_chooses_by_the_words_that_differ(columns_of, pretrained):
    import transformers

    network, words = loaded("AutoModel", pretrained / "siglip")
    processor = transformers.AutoImageProcessor.from_pretrained(pretrained / "siglip")

    def lead(photo, ours, theirs):
        inputs = words([ours, theirs], padding="max_length", max_length=12, return_tensors="pt")
        output = network(inputs.input_ids, **processor(Image.open(photo), return_tensors="pt"))
        return float((output.text_embeds[0] - output.text_embeds[1]) @ output.image_embeds[0])

    options = (
        f"--nbest list --per-sentence 3 --images images --image-text-model {pretrained}/siglip"
    )
    first, second = columns_of(options)
    assert first["ein hund läuft ."] == {"image": 0}
    assert first["ein katze läuft ."]["image"] == pytest.approx(
        lead("a.png", "katze", "hund"), 1e-3
    )
    assert second["hund sitzt"]["image"] == pytest.approx(lead("b.png", "hund", "katze"), 1e-3)
    chosen = Path("chosen").read_text("utf-8").splitlines()
    assert chosen == [max(one, key=lambda text: one[text]["image"]) for one in (first, second)]

    rescorer = Rescorer.load(image_text_model=pretrained / "siglip", cache=False)
    photos = [Path("a.png").read_bytes(), np.asarray(Image.open("b.png"))]
    assert rescorer.choose(SOURCES, CANDIDATES, photos) == chosen
    assert rescorer.choose(SOURCES[1], CANDIDATES[1], Image.open("b.png")) == chosen[1]
    assert rescorer.choose(SOURCES, CANDIDATES) == [texts[0] for texts in CANDIDATES]


def test_clip_scores_a_word_alike_in_any_batch(columns_of, pretrained):
    import transformers as hf

    sizes = json.loads((pretrained / "siglip/config.json").read_text())
    text = sizes["text_config"] | {"model_type": "clip_text_model", "eos_token_id": 1}
    vision = sizes["vision_config"] | {"model_type": "clip_vision_model"}
    network = hf.CLIPModel(hf.CLIPConfig(text_config=text, vision_config=vision)).eval()
    network.save_pretrained(shutil.copytree(pretrained / "siglip", "clip"))
    words, processor = (
        hf.AutoTokenizer.from_pretrained("clip"),
        hf.AutoImageProcessor.from_pretrained("clip"),
    )

    def cosine(text):
        photo = processor(Image.open("a.png"), return_tensors="pt")
        output = network(words(text, return_tensors="pt").input_ids, **photo)
        return float(output.text_embeds[0].detach() @ output.image_embeds[0].detach())

    write("list", ["ein hund sitzt", "ein rot katze sitzt"])
    (found,) = columns_of("--nbest list --per-sentence 2 --image a.png --image-text-model clip")
    expected = cosine("rot katze") - cosine("hund")
    assert found["ein rot katze sitzt"]["image"] == pytest.approx(expected, abs=1e-5)


def test_a_second_run_loads_no_model_and_a_changed_one_is_refused(columns_of, pretrained, capsys):
    shutil.copytree(pretrained, "models")
    write("reference", [texts[0] for texts in CANDIDATES])
    models = (
        "--forward models/t5 --languages en de --language-model models/gpt2 "
        "--sentence-encoder models/bert --image-text-model models/siglip"
    )
    inputs = f"{LISTS} --images images"
    assert mmvnmt(f"rescore tune {inputs} {models} --reference reference --folds 2 -o w.json") == 0
    with mock.patch("transformers.PreTrainedModel.from_pretrained", side_effect=AssertionError):
        found = columns_of(f"{inputs} --weights w.json {models}")
    assert found[0]["rot"].keys() > {"forward", "language_model", "sentence_encoder", "image"}

    assert mmvnmt(f"rescore apply {inputs} --weights w.json --sentence-encoder models/t5") == 1
    assert "tuned with another sentence_encoder" in capsys.readouterr().err
    Path("models/bert/notes").write_text("changed")
    assert mmvnmt(f"rescore apply {inputs} --weights w.json") == 1
    assert "bert has changed since w.json was made" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--forward {}/t5", "Pass --languages"),
        ("--forward {}/t5 --languages en fr", "translates de-en, en-de, not en-fr"),
        ("--forward {}/bert", "cannot be loaded as a translation model"),
        ("--language-model {}/bert", "lacks the weight"),
        ("--forward {0}/t5:{0}/t5", "cannot be part of an ensemble"),
        ("--image-text-model {}/bert --images images", "is not an image-text model"),
        ("--image-text-model {}/siglip", "The photographs are needed"),
        ("--image-text-model {}/siglip --images source", "There is no photograph at a dog"),
        ("--image-text-model {}/siglip --image list", "list is not a whole photograph"),
        ("--image-text-model {}", "has no config.json"),
        ("--sentence-encoder LaBSE", "neither a folder nor a name on the hub"),
        ("--sentence-encoder {0}/bert --image-text-model {0}/siglip", "one feature chooses, not 2"),
    ],
)
def test_a_model_of_the_wrong_kind_gets_one_message(pretrained, options, message, capsys):
    assert mmvnmt(f"rescore apply {LISTS} {options.format(pretrained)} -o out") == 1
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_a_text_beyond_the_models_limit_is_named(pretrained, capsys):
    write("list", ["rot"] * 5 + ["rot " * 12])
    assert mmvnmt(f"rescore apply {LISTS} --language-model {pretrained}/gpt2") == 1
    assert "source:2: this sentence or a candidate has 13 tokens" in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--sentence-encoder", "--language-model", "--image-text-model"])
@pytest.mark.parametrize("file", ["config.json", "modules.json"])
def test_a_models_own_code_is_never_run(pretrained, option, file):
    folder = shutil.copytree(pretrained / "bert", Path("model"))
    (folder / "own.py").write_text(f"open({str(Path('ran').resolve())!r}, 'w')\nclass Own: pass\n")
    classes = dict.fromkeys(["AutoConfig", "AutoModel", "AutoModelForCausalLM"], "own.Own")
    contents = {
        "config.json": {"model_type": "own", "auto_map": classes},
        "modules.json": [{"idx": 0, "name": "0", "path": "", "type": "own.Own"}],
    }
    (folder / file).write_text(json.dumps(contents[file]))
    assert mmvnmt(f"rescore apply {LISTS} --images images {option} model") == 1
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("listed", "written"),
    [
        ("it &apos;s ( not ) red , is it ?", "it's (not) red, is it?"),
        ("l&apos; eau , 3 .5", "l'eau, 3 .5"),
        ("これ は cd の 写真 です 。", "これは cd の写真です。"),
    ],
)
def test_tokenised_text_is_given_as_people_write_it(listed, written):
    assert as_written(listed) == written
