"""Texts on which cutting at spaces could go wrong, in blocks large enough for the word cache."""

import random
from pathlib import Path

_PARTS = """
the owl's Moss DON'T 's 're , . ... ....... ---- 833333 1000000 3.14 Hmmm a I x_y {} \\ ## @@
naïve café ﬁve ½ Привет мир ΟΔΟΣ 今天下雨 こんにちは 안녕 مرحبا नमस्ते 🦉 e\u0301 \u0301 ¨ ▁ Ġ
</s> <s> <pad> <unk> <mask> [UNK] [SEP] [MASK] <|endoftext|> <|im_end|> <extra_id_0> <2de>
\u200b \u200d \ufeff \ufffd \xad \u0600 \x7f \x01
"""
PARTS = [*_PARTS.split(), "x" * 120]
SPACES = [
    *" " * 40,
    *"\n\t\xa0\u3000\u2028",
    "",
    "",
    "  ",
    "    ",
    "\n\n",
    "\n    ",
    " \n ",
    "\r\n",
]


def odd_texts(count, seed=0):
    """Mixtures of scripts, markup and white space; plain rows; and lines and stretches of code."""
    rng, code = random.Random(seed), Path(random.__file__).read_text(encoding="utf-8")
    plain = [part for part in PARTS if part.isascii() and part[0] not in "<[{\\\x7f\x01"]
    texts = ["", " ", "a", " a", "a "]
    for _ in range(count // 3):
        words = rng.choices(PARTS, k=rng.randrange(12))
        texts.append(rng.choice(["", "", " "]) + "".join(w + rng.choice(SPACES) for w in words))
        texts.append(" ".join(rng.choices(plain, k=rng.choice([3, 9, 60]))))
        start = rng.randrange(len(code))
        texts.append(code[start : start + rng.randrange(150)])
    return texts


def with_cache_on(encoder):
    """A SentencePiece encoder that has met enough text to use its word cache."""
    encoder.encode_batch(["a" * 63] * 10_000)
    return encoder
