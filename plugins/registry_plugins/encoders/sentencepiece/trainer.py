"""The script that `learning` starts: sentences and settings in, a model's file out."""

import os
import pickle
import sys
import threading


def main() -> None:
    import sentencepiece

    sentences, settings = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Given no file names, the trainer records none in the model.
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences), model_writer=sys.stdout.buffer, **settings
    )


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # The parent holds the pipe open for as long as it lives.
    os._exit(1)


if __name__ == "__main__":
    main()
