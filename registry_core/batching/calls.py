"""The calls that make batches. docs/batches.md describes their arguments and a batch's keys."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from registry_core.batching.iterator import Batches


class MakesBatches(abc.ABC):
    """What a split and a mixture share."""

    @abc.abstractmethod
    def batches(self, **options: Any) -> Batches: ...

    def windows(self, length: int, batch_size: int, **options: Any) -> Batches:
        """Like `batches`, but the examples are laid end to end and cut into rows of `length`.

        Only the last row of the stream is padded. A row does not continue in the next batch. With
        `stride`, rows overlap, and the mask is true once for each token.
        """
        return self.batches(layout="windows", length=length, batch_size=batch_size, **options)

    def packed(self, length: int, batch_size: int, **options: Any) -> Batches:
        """Like `batches`, but several whole examples are fitted into each row of `length`.

        `index` has a column for each example in a row. `text_segments` and `text_positions` say
        which example each token belongs to, and where in it.
        """
        return self.batches(layout="packed", length=length, batch_size=batch_size, **options)

    def streams(self, length: int, global_batch_size: int, **options: Any) -> Batches:
        """Like `windows`, but each row continues in the next batch. The ranks divide the rows."""
        sizes = {"length": length, "global_batch_size": global_batch_size}
        return self.batches(layout="streams", **sizes, **options)
