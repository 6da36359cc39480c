import random

import pytest
import sacrebleu

from fairseq_mmvnmt.evaluation.sentence_bleu import CandidateBleu, corpus_score


@pytest.mark.parametrize("seed", range(40))
def test_scores_are_exactly_sacrebleus(seed):
    draws = random.Random(seed)

    def lines(count):
        words = ["a", "b", "c,", "d."][: draws.randint(1, 4)]
        return [" ".join(draws.choices(words, k=draws.randrange(9))) for _ in range(count)]

    candidates, references = lines(25), lines(draws.randint(1, 3))
    tokenize, smooth = draws.choice(["none", "13a"]), draws.choice([True, False])
    bleu = CandidateBleu(tokenize, smooth)
    counts = bleu.statistics(candidates, references)
    options = {"smooth_method": "exp" if smooth else "none", "use_effective_order": smooth}
    assert bleu.sentence_scores(counts).tolist() == [
        sacrebleu.sentence_bleu(text, references, tokenize=tokenize, **options).score
        for text in candidates
    ]
    whole = sacrebleu.corpus_bleu(candidates, [[r] * 25 for r in references], tokenize=tokenize)
    assert corpus_score(counts.sum(0)) == whole.score
