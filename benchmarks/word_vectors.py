"""Score a run of examples/word2vec.toml beside gensim, trained with the same text and settings.

    python benchmarks/word_vectors.py RUN_FOLDER

The score is Spearman's correlation on WordSim-353, which gensim ships.
"""

import sys
import tomllib
from pathlib import Path

from gensim.models import KeyedVectors, Word2Vec
from gensim.test.utils import datapath
from harness import report

import registry_core as rc


def main(folder):
    file = Path(folder, "resolved.toml")
    config = tomllib.loads(file.read_text(encoding="utf-8"))
    batches, params = config["batches"], config["params"]
    data = rc.Experiment.from_file(file).dataset
    words, special = data.encoder.tokens(), set(data.encoder.specials)
    rows = (row for block in data["train"].blocks() for row in block["text"].tolist())
    theirs = Word2Vec(
        [[words[number] for number in row if number not in special] for row in rows],
        sg=1,
        vector_size=params["size"],
        window=batches.get("window", 5),
        sample=batches["subsample"],
        epochs=batches["epochs"],
        min_count=1,
        workers=1,
    ).wv
    ours = KeyedVectors.load_word2vec_format(Path(folder, "vectors.bin"), binary=True)
    pairs = datapath("wordsim353.tsv")
    scores = (vectors.evaluate_word_pairs(pairs)[1].statistic for vectors in (ours, theirs))
    report("WordSim-353, against gensim", "{:.3f} against {:.3f}".format(*scores), "within a tenth")


if __name__ == "__main__":
    main(*sys.argv[1:])
