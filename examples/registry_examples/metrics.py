"""Score the predictions of a classifier or a tagger."""

from typing import Any

import numpy as np


def scores_of_classes(found: Any, config: Any) -> dict[str, float]:
    logits = found.predictions[0] if isinstance(found.predictions, tuple) else found.predictions
    if config.num_labels == 1:
        return {"pearson": np.corrcoef(logits[:, 0], found.label_ids)[0, 1]}
    return {"accuracy": np.mean(logits.argmax(-1) == found.label_ids)}


def scores_of_tags(found: Any, config: Any) -> dict[str, float]:
    """By whole entities. A word's tag is on its first token, and other tokens have -100."""
    from seqeval import metrics

    is_word = found.label_ids != -100
    true, guessed = (
        [
            [config.id2label[tag] for tag in row[words]]
            for row, words in zip(tags, is_word, strict=True)
        ]
        for tags in (found.label_ids, found.predictions.argmax(-1))
    )
    scorers = {"precision": metrics.precision_score, "recall": metrics.recall_score}
    scorers["f1"] = metrics.f1_score
    return {name: score(true, guessed, zero_division=0) for name, score in scorers.items()}
