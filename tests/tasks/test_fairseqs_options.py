"""Options of fairseq's that the task must mind, or it would go wrong in silence."""

import re
import shutil
from argparse import Namespace
from unittest import mock

import pytest
import torch
from fairseq.optim import build_optimizer
from fairseq.optim.amp_optimizer import AMPOptimizer

from fairseq_mmvnmt.errors import InputError
from fairseq_mmvnmt.generation import beam_search
from fairseq_mmvnmt.text.training_log import read_validations
from tests.helpers import SMALL, TASK, TRAINING, batches, build, fairseq, mmvnmt, write


@pytest.fixture
def train(data, tmp_path):
    def run(options, folder=data):
        fairseq(
            "train",
            f"{folder} {TASK} --criterion elbo {SMALL} {TRAINING} --save-dir {tmp_path} {options}",
        )

    return run


@pytest.mark.parametrize(
    "way",
    [
        "--continue-once {}/first.pt",
        "--checkpoint-suffix _b",
        "--restore-file {}/checkpoint_last.pt --checkpoint-suffix _b",
    ],
)
def test_every_way_of_resuming_is_checked_and_keeps_the_mask(train, trained, tmp_path, way):
    for name in ("first.pt", "checkpoint_last_b.pt"):
        shutil.copy(trained("--arch cgru_tuned --source-mask first:2", 2), tmp_path / name)
    with pytest.raises(InputError, match="--readout lexical, and this model tanh"):
        train(f"--arch cgru --max-update 3 {way.format(tmp_path)}")
    train(f"--arch cgru_tuned --max-update 3 {way.format(tmp_path)}")
    saved = torch.load(tmp_path / f"checkpoint_last{'_b' * ('_b' in way)}.pt")
    assert saved["optimizer_history"][-1]["num_updates"] == 3
    assert saved["cfg"]["model"]["trained_source_mask"] == "first:2"


@pytest.mark.parametrize("arch", ["cgru", "cgru_image"])
def test_alignments_of_a_masked_source_count_its_printed_tokens(trained, translate, arch):
    output = translate(
        trained(f"--arch {arch}"), "--source-mask first:1 --print-alignment soft --beam 2"
    )
    sources = dict(re.findall(r"^S-(\d+)\t(.*)", output, re.M))
    hidden_pieces = 0
    for sentence, rows in re.findall(r"^A-(\d+)\t(.+)", output, re.M):
        pieces = sources[sentence].split()
        starts = [place for place, piece in enumerate(pieces) if piece.startswith("▁")]
        read = [place < [*starts, 99][1] or place in starts for place in range(len(pieces))]
        hidden_pieces += read.count(False)
        for row in rows.split():
            assert [float(weight) > 0 for weight in row.split(",")] == [*read, True]
    assert hidden_pieces
    assert "A-0" in translate(trained(f"--arch {arch}"), "--source-mask first:1 --print-alignment")


@pytest.mark.parametrize(
    ("option", "differ"),
    [("", False), ("--update-ordered-indices-seed", True), ("--update-epoch-batch-itr True", True)],
)
def test_batches_are_drawn_anew_for_each_epoch_only_if_asked(train, option, differ):
    seen = []

    def note(self, sample, *args, **kwargs):
        seen.append(frozenset(sample["id"].tolist()))
        return step(self, sample, *args, **kwargs)

    from fairseq_mmvnmt.tasks.multimodal_translation import MultimodalTranslationTask as Task

    step = Task.train_step
    with mock.patch.object(Task, "train_step", note):
        train(f"--arch cgru --max-epoch 2 --disable-validation --no-save {option}")
    assert len(seen) == 28
    assert (set(seen[:14]) != set(seen[14:])) == differ


@pytest.mark.parametrize("generator", ["fast", "fairseq"])
def test_attention_stays_in_float32_under_autocast(data, generator):
    task, model, _ = build(data, f"--arch vnmt --autocast bf16 --generator {generator}")
    search = task.build_generator([model], Namespace(max_len_b=2))
    products = []

    def bmm(*args, multiply=torch.bmm):
        products.append(multiply(*args))
        return products[-1]

    with mock.patch("torch.bmm", bmm), mock.patch("torch.lerp", wraps=torch.lerp) as states:
        task.inference_step(search, [model], batches(task, "valid")[0])
    assert {product.dtype for product in products} == {torch.float32}
    assert {call.args[1].dtype for call in states.call_args_list} == {torch.bfloat16}


def test_nan_between_a_gpus_checks_gives_our_message(data):
    task, model, _ = build(data, "--arch cgru")
    search = task.build_generator([model], Namespace(beam=50))
    model.network.backbone.decoder.energy.data[0] = torch.nan
    with (
        mock.patch.object(beam_search, "_steps_between_checks", return_value=8),
        pytest.raises(InputError, match="scores are NaN"),
    ):
        task.inference_step(search, [model], batches(task, "valid")[0])


def test_amp_unscales_gradients_once(data):
    """Plain gradient descent, in which a second unscaling would show; and a CPU's own scaler."""
    task, model, _ = build(data, "--arch cgru")
    weight = torch.nn.Parameter(torch.ones(1))
    inner = build_optimizer(
        Namespace(optimizer="sgd", lr=[0.25], momentum=0, weight_decay=0), [weight]
    )
    cfg = Namespace(optimizer=None, common=Namespace(fp16_init_scale=128, min_loss_scale=1e-4))
    with mock.patch("torch.cuda.amp.GradScaler", lambda **kw: torch.amp.GradScaler("cpu", **kw)):
        optimizer = AMPOptimizer(cfg, [weight], inner)
    optimizer.backward(2 * weight.sum())
    optimizer.clip_grad_norm(0)
    task.optimizer_step(optimizer, model, 0)
    assert weight.item() == 0.5


def test_memory_efficient_fp16_with_fused_adam_is_refused_at_the_start(train):
    with pytest.raises(InputError, match="pass --optimizer adam"):
        train("--arch cgru --memory-efficient-fp16 --max-update 1")


def test_another_criterion_gives_every_weight_a_gradient(data):
    task, model, criterion = build(data, "--arch mmvnmt --criterion cross_entropy")
    criterion(model.train(), batches(task, "valid")[0])[0].backward()
    assert all(weight.grad is not None for weight in model.parameters())


def test_every_logged_line_has_the_priors_nll(train, caplog):
    with caplog.at_level("INFO"):
        train(
            "--arch vnmt --max-epoch 3 --prior-nll-interval 99 "
            "--log-interval 5 --log-format simple --no-save"
        )
    figures = re.findall(r"prior_nll[ =](\S+?),? .*ppl[ =](\S+?),? ", caplog.text)
    assert len(figures) == 8 + 3 + 3  # every fifth update, each epoch and each validation
    assert all(float(ppl) == pytest.approx(2 ** float(nll), rel=0.01) for nll, ppl in figures)
    by_epoch = re.findall(r"epoch \d+ \| loss \S+ \| prior_nll (\S+)", caplog.text)
    assert len(set(by_epoch)) == 3


def test_eval_bleu_of_unspaced_text_is_evaluates(train, translate, tmp_path, caplog, capsys):
    words = {"dog": "いぬが", "cat": "ねこが", "runs": "はやくはしる", "sits": "いすにすわる"}
    sources = [f"{a} {b}" for a in ("dog", "cat") for b in ("runs", "sits")] * 4
    write(tmp_path / "t.en", sources)
    write(tmp_path / "t.ja", ["".join(map(words.get, line.split())) + "。" for line in sources])
    assert (
        mmvnmt(f"prepare -s en -t ja --train {tmp_path}/t --valid {tmp_path}/t -o {tmp_path}/d")
        == 0
    )
    options = (
        '--eval-bleu --eval-bleu-args {"max_len_b":9} --validate-interval 99 --save-interval 99'
    )
    with caplog.at_level("INFO"):
        train(f"--arch cgru --dropout 0 --max-update 60 {options}", tmp_path / "d")
    assert read_validations(write(tmp_path / "log", caplog.messages))[60]["bleu"] == 100


@pytest.mark.parametrize("limit", ["--max-tokens 9", "--max-source-positions 9"])
def test_a_long_validation_line_is_named_before_training(train, limit):
    with pytest.raises(InputError, match=r"Line \d+ of valid has \d+ tokens"):
        train(f"--arch cgru --max-update 1 {limit}")


def test_a_split_gets_its_images_whether_it_or_the_model_comes_first(data):
    task, _, _ = build(data, "--arch cgru")
    task.load_dataset("valid")
    assert task.dataset("valid").images is None
    other, model, _ = build(data, "--arch mmvnmt")
    task.build_model(Namespace(**model.portable.description.to_config()))
    task.get_batch_iterator(task.dataset("valid"), max_sentences=8)
    other.load_dataset("valid")
    late, early = (t.dataset("valid").images.arrays()["real"] for t in (task, other))
    assert late.any() and (late == early).all()
