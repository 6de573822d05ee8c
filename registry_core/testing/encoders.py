"""The checks of an Encoder."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from registry_core.arrays import Ragged, Texts
from registry_core.kinds.encoder import Encoder, Specials
from registry_core.registry.pickling import pickled
from registry_core.store.stored_encoder import restore_encoder, store_encoder
from registry_core.testing.contract import Contract, contents, repickled, require, require_pickles

_OTHER_PROCESS = """
import json, pickle, sys
from registry_core.testing.encoders import fitted_on
encoder, texts = pickle.load(sys.stdin.buffer)
encoder = fitted_on(encoder, texts)
print(json.dumps([list(map(int, encoder.encode(text))) for text in texts[::-1]][::-1]))
"""


def fitted_on(encoder: Encoder, texts: Sequence[str]) -> Encoder:
    return encoder.fit(iter([{"text": Texts.of([*texts] * 8)}])) if encoder.needs_fit else encoder


def _in_another_process(encoder: Encoder, texts: Sequence[str]) -> object:
    """The ids from a process in which sets of strings have another order."""
    repickled(encoder)  # For its advice, if that fails.
    seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    result = subprocess.run(
        [sys.executable, "-c", _OTHER_PROCESS],
        input=pickled((encoder, list(texts)), [type(encoder)]),
        capture_output=True,
        env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    last_words = result.stderr.decode(errors="replace").splitlines()[-1:]
    require(not result.returncode, f"It fails in another process, as in a worker: {last_words}")
    return json.loads(result.stdout.splitlines()[-1])


class EncoderContract(Contract[Encoder]):
    """The checks for an encoder."""

    lossless = False
    """Set it to true if any text must decode back exactly."""
    texts: Sequence[str] = (
        "the owl keeps the lantern and the river keeps the moss",
        "The quick brown fox jumps over 12 lazy dogs, twice.",
        "",
        " two  spaces,\ta tab and a last space ",
        "under_score, back\\slash; naïve café, 中文, 🦉",
        "moss",
    )
    """The texts to encode. Replace them to suit a special domain."""

    def fitted(self, tmp_path: Path) -> Encoder:
        """A new instance, fitted on `texts` if it needs that."""
        return fitted_on(self.instance(tmp_path), self.texts)

    def test_fit_returns_a_new_fitted_encoder(self, tmp_path: Path) -> None:
        encoder = self.instance(tmp_path)
        if encoder.needs_fit:
            fitted = fitted_on(encoder, self.texts)
            require(
                type(fitted) is type(encoder) and encoder.needs_fit and not fitted.needs_fit,
                "fit must leave the encoder as it is and return a new one of the same class, "
                "whose needs_fit is false. Use attrs.evolve.",
            )

    def test_the_same_text_always_gives_the_same_ids(self, tmp_path: Path) -> None:
        encoder = self.fitted(tmp_path)
        elsewhere = _in_another_process(self.instance(tmp_path), self.texts)
        require(
            self._rows(encoder) == self._rows(encoder) == elsewhere,
            "The same text gave other ids. Let neither chance nor earlier texts decide them, in "
            "fit or in encode, and sort a set before you number it.",
        )

    def test_special_ids_are_in_the_vocabulary(self, tmp_path: Path) -> None:
        encoder = self.fitted(tmp_path)
        require(
            isinstance(encoder.specials, Specials) and encoder.specials.eos is not None,
            "specials must be an rc.Specials with an eos, which preparing puts after each example.",
        )
        require(
            all(0 <= each < encoder.vocab_size for each in encoder.specials if each is not None),
            f"{encoder.specials} reaches outside the vocabulary. Count them in vocab_size.",
        )

    def test_ids_are_in_the_vocabulary_and_hold_no_eos(self, tmp_path: Path) -> None:
        encoder = self.fitted(tmp_path)
        for text, ids in zip(self.texts, self._rows(encoder), strict=True):
            require(
                isinstance(ids, list) and all(type(number) is int for number in ids),
                f"encode({text!r}) must return a list of ints. Call tolist() on an array.",
            )
            require(
                all(0 <= number < encoder.vocab_size for number in ids),
                f"encode({text!r}) gave ids outside 0 to {encoder.vocab_size - 1}. "
                "Raise vocab_size, or map what is unknown to specials.unk.",
            )
            require(
                encoder.specials.eos not in ids or encoder.specials.eos == encoder.specials.unk,
                f"encode({text!r}) holds the EOS id. Leave it out: the core appends it.",
            )

    def test_encode_batch_equals_encode(self, tmp_path: Path) -> None:
        encoder = self.fitted(tmp_path)
        for texts in (list(self.texts), Texts.of(self.texts), [], [""]):
            rows = encoder.encode_batch(texts)
            require(
                isinstance(rows, Ragged) and rows.tolist() == [encoder.encode(t) for t in texts],
                f"encode_batch({texts!r}) must return an rc.Ragged whose rows equal what encode "
                "gives for each text, empty ones included.",
            )

    def test_offsets_lie_in_order_within_the_text(self, tmp_path: Path) -> None:
        encoder = self.fitted(tmp_path)
        ids, starts, ends = (rows.tolist() for rows in encoder.encode_offsets(list(self.texts)))
        require(ids == self._rows(encoder), "encode_offsets must give the ids that encode gives.")
        for text, row, first, last in zip(self.texts, ids, starts, ends, strict=True):
            require(
                len(first) == len(last) == len(row)
                and (first, last) == (sorted(first), sorted(last))
                and all(0 <= a <= b <= len(text) for a, b in zip(first, last, strict=True)),
                f"encode_offsets gave the starts {first} and the ends {last} for {text!r}. Give "
                "each token's characters, not its bytes, in order.",
            )

    def test_decode_undoes_encode(self, tmp_path: Path) -> None:
        encoder = self.fitted(tmp_path)
        for text, ids in zip(self.texts, self._rows(encoder), strict=True):
            decoded = encoder.decode(ids)
            require(isinstance(decoded, str), "decode must return a string.")
            if self.lossless:
                require(decoded == text, f"decode gave {decoded!r} for the ids of {text!r}.")
            elif encoder.specials.unk not in ids:
                require(
                    encoder.encode(decoded) == ids,
                    f"decode gave {decoded!r} for the ids of {text!r}, and that has other ids. "
                    "Make decode the inverse of encode.",
                )

    def test_decode_rows_equals_decode(self, tmp_path: Path) -> None:
        encoder = self.fitted(tmp_path)
        cases: list[list[list[int]]] = [self._rows(encoder), self._rows(encoder) * 100, [], [[]]]
        for rows in cases:
            require(
                encoder.decode_rows(Ragged.from_rows(rows)) == list(map(encoder.decode, rows)),
                "decode_rows must return a list of what decode gives for each row, empty ones "
                "included.",
            )

    def test_it_survives_pickling(self, tmp_path: Path) -> None:
        encoder = self.fitted(tmp_path)
        encoder.encode_batch(self.texts)  # It may cache more than `encode` does.
        require_pickles(encoder, self._rows)

    def test_it_is_the_same_after_saving(self, tmp_path: Path) -> None:
        encoder = self.fitted(tmp_path)
        for name in ("saved", "saved again"):
            store_encoder(encoder, tmp_path / name)
        moved = (tmp_path / "saved").rename(tmp_path / "moved")
        require(
            contents(moved) == contents(tmp_path / "saved again"),
            "Saving twice gave different files. Write no paths or times, and sort any sets.",
        )
        loaded = restore_encoder(type(encoder), moved)
        require(
            not loaded.needs_fit
            and (loaded.vocab_size, loaded.specials) == (encoder.vocab_size, encoder.specials)
            and self._rows(loaded) == self._rows(encoder),
            "The loaded encoder differs from the saved one. Make save and load carry every "
            "option and all that was learned.",
        )

    def _rows(self, encoder: Encoder) -> list[list[int]]:
        return [encoder.encode(text) for text in self.texts]
