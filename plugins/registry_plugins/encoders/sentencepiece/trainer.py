"""The script that `learning` starts: sentences and settings in, a model's file out."""

import os
import pickle
import sys

import registry_core as rc


def main() -> None:
    import sentencepiece

    rc.end_with_parent(os.getppid())
    sentences, settings = pickle.load(sys.stdin.buffer)
    # Given no file names, the trainer records none in the model.
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences), model_writer=sys.stdout.buffer, **settings
    )


if __name__ == "__main__":
    main()
