"""Go through IWSLT in batches, put the outputs back in order, and score them with sacreBLEU.

    python examples/score_iwslt.py iwslt2016/de-en 2016-01.tgz

`translate` stands for your model. Here it returns the targets themselves, so the score is 100.
"""

import sys
from typing import Any

import sacrebleu

import registry_core as rc


def translate(batch: dict[str, Any]) -> Any:
    return batch["target"]


def main(name: str, path: str | None = None) -> None:
    problem = rc.problem(name, path=path)
    data = rc.prepare(problem, splits=["test"])

    outputs = [""] * len(data["test"])
    for batch in data["test"].batches(max_tokens=4096):
        texts = data.encoder.decode_batch(translate(batch))
        for row, text in zip(batch["index"], texts, strict=True):
            outputs[row] = text

    references = [example["target"] for example in problem.examples("test")]
    print(sacrebleu.corpus_bleu(outputs, [references]))


if __name__ == "__main__":
    main(*sys.argv[1:])
