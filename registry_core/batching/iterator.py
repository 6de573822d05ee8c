"""The iterator that every layout returns, and its state."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import attrs

from registry_core.batching.collation import Batch
from registry_core.batching.dealer import Dealer, Progress, Ranks, checked_ranks, torch_ranks
from registry_core.batching.epochs import Epochs
from registry_core.batching.order import Order, Position, State, form_of
from registry_core.batching.rounds import Rounds
from registry_core.batching.settings import BatchSettings, with_batch_changes
from registry_core.batching.shares import Drawn, Stage
from registry_core.errors import ConfigError, check_integer
from registry_core.store.table import Table

_IN_ORDER = (
    "Batches are not a dataset: they come whole and in order. Use registry_core.torch.loader in "
    "place of a DataLoader, and registry_core.transformers.Trainer in place of the stock Trainer."
)


class Traced(NamedTuple):
    """Where an example comes from."""

    source: str  # The name of the mixture's source, or of the split.
    index: int  # type: ignore[assignment]
    file: str
    line: int


class Batches(Iterator[Batch]):
    """An iterator over the batches of one rank. Each batch is a dict of NumPy arrays.

    Get one from a split's `batches`, `windows`, `packed` or `streams`. It can be looped over once,
    and `len` is the steps left.
    """

    def __init__(
        self,
        splits: Mapping[str, Any],
        stages: Sequence[Stage] | None,  # Only a mixture has any.
        /,
        rank: int | None = None,
        world_size: int | None = None,
        state: State | None = None,
        **options: Any,
    ) -> None:
        settings = BatchSettings.of(options)
        self.settings = attrs.evolve(settings, layout=settings.layout.bind([*splits.values()]))
        """The `layout`, the `objective` and the other arguments, checked."""
        self._splits, self._stages = splits, stages
        self._given_ranks = checked_ranks(rank, world_size)
        self._default_ranks: Ranks | None = None
        self._tables: dict[str, Table] = {name: split._table for name, split in splits.items()}
        self._order = self._order_for(state)
        self.server()  # A layout may refuse the world size.
        self.progress = Progress.at(self._order.first())
        if state is not None:
            self.load_state_dict(state)

    def __repr__(self) -> str:
        if self._order.mixed:
            drawn = self.drawn().items()
            sources = (f"{name} {d.share:.1%} ({d.passes:.2f} passes)" for name, d in drawn)
            return f"<Batches of a mixture, so far: {', '.join(sources)}>"
        left = "" if self.steps_left is None else f", {self.steps_left:,} steps left"
        return f"<Batches: rank {self.rank} of {self.world_size}{left}>"

    @property
    def rank(self) -> int:
        """The number of this process among those that share the batches, from 0."""
        return self._ranks[0]

    @property
    def world_size(self) -> int:
        """How many processes share the batches."""
        return self._ranks[1]

    @property
    def epochs(self) -> int | None:
        """The epoch before which the batches end. A mixture's whole run is one epoch."""
        return 1 if self._order.mixed else self.settings.epochs

    @property
    def accumulate(self) -> int:
        """The steps that share their totals."""
        return self.settings.accumulate

    @property
    def is_endless(self) -> bool:
        """Whether the first epoch never ends, as in a mixture with no `tokens`."""
        return self._order.mixed and self.settings.tokens is None

    @property
    def table(self) -> Table:
        """For trainers: the `specials`, `frames`, `classes` and `tracks` of the first source."""
        return next(iter(self._tables.values()))

    @property
    def steps_per_epoch(self) -> int | None:
        """The steps that every rank takes in a whole epoch. None for a mixture."""
        batches = self._order.num_batches
        return self._dealer.count_steps(batches) if batches else None

    @property
    def total_steps(self) -> int | None:
        """The steps in all the epochs, from the start. None for a mixture or endless epochs."""
        steps = self.steps_per_epoch
        return self.epochs * steps if self.epochs and steps else None

    @property
    def steps_left(self) -> int | None:
        """The steps still to come. None for a mixture or endless epochs."""
        if self.epochs is None or self._order.num_batches is None:
            return None
        return self.steps_until(self.epochs)

    @property
    def num_too_long(self) -> int:
        """How many examples are skipped, truncated or split in each epoch."""
        return sum(source.num_too_long for source in self._order.planned)

    @property
    def update_due(self) -> bool:
        """Whether the last batch taken ended its group of `accumulate` steps."""
        return self._progress.steps_in_group == 0

    @property
    def progress(self) -> Progress:
        """The cursor: where the last batch taken ended. Setting it moves the batches there."""
        return self._progress

    @progress.setter
    def progress(self, progress: Progress) -> None:
        self._progress = progress
        self._upcoming: Iterator[tuple[Batch, Progress]] | None = None

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch taken. It is the same on every rank."""
        return self._order.state_at(self._progress.position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from the position that `state_dict` gave."""
        is_same = form_of(self._tables.values(), self.settings, state) == self._order.form
        order = self._order if is_same else self._order_for(state)
        self.progress = Progress.at(order.position_in(state))
        self._order = order  # Only now, since the state may be refused.

    def seek(self, step: int) -> None:
        """Go to where the run is after `step` steps, without reading the batches before."""
        check_integer("step", step, 0, 2**53)
        order, per_step = self._order, self._dealer.batches_per_step
        epoch = 0
        if steps := self.steps_per_epoch:
            epoch, step = divmod(step, steps)
        in_group = step % self.accumulate
        group_start = order.after(self.start_of(epoch).position, (step - in_group) * per_step)
        self.progress = Progress(
            order.after(group_start, in_group * per_step), group_start, in_group
        )

    def forecast(self, tokens: int | None = None) -> dict[str, Drawn]:
        """Each source's `tokens`, `share`, `passes` and `lost` in the run, or in so many tokens."""
        if tokens is not None:
            check_integer("tokens", tokens, 1, 2**53)
        return self._order.as_drawn(self._order.expected_tokens(tokens))

    def drawn(self) -> dict[str, Drawn]:
        """The figures of `forecast` for the batches of all ranks so far."""
        return self._order.as_drawn(self._order.tokens_until(self._progress.position))

    def trace(self, batch: Mapping[str, Any]) -> list[list[Traced]]:
        """For each row of `batch`, its examples, each with `source`, `index`, `file` and `line`."""
        arrays = (key for key in ("index", "origin", "window") if key in batch)
        lists = {key: batch[key].tolist() for key in arrays if hasattr(batch[key], "tolist")}
        names = list(self._tables)
        traced = []
        for row in range(len(lists["index"])):
            origin = lists["origin"][row] if len(names) > 1 else 0
            examples = self._order.planned[origin].examples_in(lists, row)
            find = self._tables[names[origin]].provenance
            traced.append([Traced(names[origin], index, *find(index)) for index in examples])
        return traced

    def replace(self, **changes: Any) -> Self:
        """New batches of the same data, at their start, with these arguments changed."""
        ranks = dict(zip(("rank", "world_size"), self._given_ranks or (), strict=False))
        options: dict[str, Any] = ranks | with_batch_changes(self.settings.arguments(), changes)
        other = type(self)(self._splits, self._stages, **options)
        other._default_ranks = self._default_ranks
        return other

    def default_ranks(self, rank: int, world_size: int) -> None:
        """Take these ranks in place of torch.distributed's, unless the call gave some."""
        self._default_ranks = checked_ranks(rank, world_size)
        self._upcoming = None

    def start_of(self, epoch: int) -> Progress:
        """The cursor before the first batch of `epoch`."""
        return Progress.at(Position(epoch, 0) if epoch else self._order.first())

    def steps_until(self, end_epoch: int) -> int:
        """The steps from the cursor to the start of `end_epoch`, in a split."""
        batches, position = self._order.num_batches or 0, self._progress.position
        if position.epoch >= end_epoch:
            return 0
        later = (end_epoch - position.epoch - 1) * self._dealer.count_steps(batches)
        return self._dealer.count_steps(batches - position.cursor) + later

    def server(self) -> Callable[..., Iterator[tuple[Batch, Progress]]]:
        """For a loader's workers: `serve(progress, end_epoch, first=0, stride=1)`, which pickles.

        It yields the batch of every `stride`-th step, each with the cursor after it.
        """
        return self._dealer.serve

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        upcoming = self._upcoming or self._dealer.serve(self._progress, self.epochs)
        # After an error or Ctrl-C, the next call starts again from the same position.
        self._upcoming = None
        batch, self._progress = next(upcoming)
        self._upcoming = upcoming
        return batch

    def __len__(self) -> int:
        """The steps that are left."""
        if (steps := self.steps_left) is None:
            raise TypeError(f"A mixture, or batches with epochs=None, have no length. {_IN_ORDER}")
        return steps

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, _: object) -> NoReturn:
        # This is where a DataLoader or a stock Trainer ends up, having taken batches for a dataset.
        raise ConfigError(_IN_ORDER)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_upcoming": None}

    @property
    def _ranks(self) -> Ranks:
        return self._given_ranks or self._default_ranks or torch_ranks()

    @property
    def _dealer(self) -> Dealer:
        return Dealer(self._order, self._ranks)

    def _order_for(self, state: State | None) -> Order:
        form = form_of(self._tables.values(), self.settings, state)
        if self._stages:
            return Rounds(self._tables, self._stages, self.settings, form)
        return Epochs(self.table, self.settings, form)
