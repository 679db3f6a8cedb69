"""The screen of the observed outcome: count each table, and score exactly what may matter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from mdrtool.kernels.compiling import helper, inlined, kernel, unsigned
from mdrtool.kernels.instructions import count_ones
from mdrtool.kernels.search.arrangement import Arrangement
from mdrtool.kernels.search.closer import (
    WholeTables,
    describe_head,
    look_closer,
    may_be_associated,
    may_interact,
)
from mdrtool.kernels.search.exact import PER_FOLD, SCORE, Tallies, assess, assess_parts
from mdrtool.kernels.search.folds import keep_contenders, read_tables
from mdrtool.kernels.search.lanes import assess_lane, take_bit
from mdrtool.kernels.search.layout import Bars, Block, Design, FoldMargin, Packed
from mdrtool.kernels.search.survivors import (
    drop_losers,
    fill_table,
    mark_tail,
    may_matter,
    set_bars,
)
from mdrtool.kernels.search.tiles import (
    Head,
    Tile,
    TileScratch,
    build_tile,
    count_tile,
    head_of,
    list_heads,
    prefetch_all,
    prefetch_head,
)
from mdrtool.kernels.search.traits import TraitTable, trait_may_interact
from mdrtool.kernels.search.whole_sample import (
    ASSOCIATED,
    INTERACTS,
    Glances,
    flagged,
    glance_at_tile,
)
from mdrtool.kernels.vectors import LANES, WIDE, Array

# Columns of a nominee.
HEAD, TAIL, MAY_INTERACT = range(3)


class Screen(NamedTuple):
    """A block, whose factors are numbered as its arranged calls are, and working memory."""

    calls: Packed
    design: Design
    arrangement: Arrangement
    block: Block
    scratch: TileScratch
    heads: Head
    tile: Tile
    glances: Glances
    whole: WholeTables
    trait: TraitTable
    folds: Any  # a `Survivor`, or `FoldTables` if the tile is counted by fold
    exact: Tallies
    nominees: Array  # [nominee, column]
    figures: Array  # [nominee, figure]
    n_survivors: Array  # [1]: the tables so far for which the whole sample was not enough


class Step(NamedTuple):
    """A head with a tile."""

    head: int
    first_tail: int
    groups: int  # a bit for each that holds a table which may matter


@inlined
def _nominate(
    screen: Screen, bars: Bars, nominee: tuple[int, int, int], is_wanted: bool, found: int
) -> int:
    """Keep the table that `assess` has just seen, if it is wanted anyway or reaches a bar."""
    figures = screen.figures[found]
    is_wanted |= figures[SCORE] >= bars.score
    for fold in range(len(screen.design.sizes) - 1):
        is_wanted |= figures[PER_FOLD + fold] >= bars.folds[fold]
        bars.folds[fold] = max(bars.folds[fold], figures[PER_FOLD + fold])
    if is_wanted:
        assess_parts(screen.design, screen.whole.radices, screen.exact, figures)
        row = screen.nominees[found]
        row[HEAD], row[TAIL], row[MAY_INTERACT] = nominee
    return found + is_wanted


@inlined
def _look_closer(screen: Screen, bars: Bars, step: Step, number: int) -> None:
    """Clear the lanes of a group that cannot pass a test."""
    design, work, lanes = screen.design, screen.whole, screen.glances.lanes[number]
    head = head_of(screen.heads, step.head)
    look = look_closer(design, bars, (screen.tile, head, number), lanes[ASSOCIATED] != 0, work)
    if lanes[ASSOCIATED]:
        lanes[ASSOCIATED] = may_be_associated(design, bars, look, lanes[ASSOCIATED], work)
    if lanes[INTERACTS]:
        lanes[INTERACTS] = may_interact(design, bars, look, lanes[INTERACTS], head.facts, work)
    doubtful = lanes[INTERACTS] if bars.one_sided_gain else 0
    while doubtful:
        lane, doubtful = take_bit(doubtful)
        factors = (
            screen.block.heads[step.head],
            screen.block.tails[step.first_tail + number * LANES + lane],
        )
        if not trait_may_interact(screen.calls, work, (factors, lane), screen.trait):
            lanes[INTERACTS] ^= 1 << lane


@inlined
def _settle_singly(screen: Screen, bars: Bars, step: Step, found: int) -> int:
    calls, design, block, work = screen.calls, screen.design, screen.block, screen.folds
    of_head, seen = screen.scratch.members.vectors[unsigned(step.head)], screen.glances
    groups = drop_losers(
        design, (calls, block, step.first_tail), of_head, (seen, step.groups), work
    )
    while groups:
        number, groups = take_bit(groups)
        tables, lanes = (
            (screen.tile, head_of(screen.heads, step.head), number),
            screen.glances.lanes[number],
        )
        left = flagged(lanes)
        while left:
            lane, left = take_bit(left)
            tail = step.first_tail + number * LANES + lane
            mark_tail(calls, block, tail, tail - step.first_tail, work)
            members = of_head, work.tails[unsigned(tail - step.first_tail)]
            is_tested = (lanes[INTERACTS] | lanes[ASSOCIATED]) >> lane & 1 != 0
            screen.n_survivors[1] += 1
            if is_tested or may_matter(design, bars.score, members, (tables, lane), work):
                shape = len(screen.tile.totals), screen.tile.tiling.n_cells
                fill_table(members, shape, work, screen.exact)
                assess(design, screen.whole.radices, screen.exact, screen.figures[found])
                nominee = (step.head, tail, lanes[INTERACTS] >> lane & 1)
                found = _nominate(screen, bars, nominee, is_tested, found)
                set_bars(bars.folds, work)
    return found


@inlined
def _settle_together(screen: Screen, bars: Bars, step: Step, found: int) -> int:
    design, work, head = screen.design, screen.folds, head_of(screen.heads, step.head)
    for first in range(0, screen.tile.tiling.groups, WIDE):
        groups = step.groups >> first & (1 << WIDE) - 1
        if groups:
            keep_contenders(
                design, (screen.tile, head, first), bars, (screen.glances, groups), work
            )
    groups = step.groups
    while groups:
        number, groups = take_bit(groups)
        lanes = screen.glances.lanes[number]
        if flagged(lanes):
            read_tables((screen.tile, head, number), work.folds.cells)
            work.is_weighed[0] = False
        left = flagged(lanes)
        while left:
            lane, left = take_bit(left)
            radices, figures = screen.whole.radices, screen.figures[found]
            assess_lane(design, radices, work.folds.cells, lane, screen.exact, figures)
            is_tested = (lanes[INTERACTS] | lanes[ASSOCIATED]) >> lane & 1 != 0
            tail = step.first_tail + number * LANES + lane
            nominee = (step.head, tail, lanes[INTERACTS] >> lane & 1)
            found = _nominate(screen, bars, nominee, is_tested, found)
    return found


def _screening(settle: Callable[[Screen, Bars, Step, int], int]) -> Callable[..., Any]:
    """Build the screen around one way to look at the folds of what the whole sample leaves."""

    @inlined
    def judge(
        screen: Screen, bars: Bars, margin: FoldMargin, at: tuple[int, int], found: int
    ) -> int:
        (index, offset), tile, glances = at, screen.tile, screen.glances
        span = screen.block.spans[index]
        first, last = max(span[0] - offset, 0), min(span[1] - offset, tile.tiling.groups * LANES)
        if last <= first:
            return found
        head = head_of(screen.heads, index)
        prefetch_head(head_of(screen.heads, min(index + 1, len(screen.block.heads) - 1)))
        members = screen.scratch.members.vectors
        prefetch_all(members[min(index, len(members) - 1), :-1])
        count_tile(tile, head)
        tables = tile, head, (first, last)
        groups, tested = glance_at_tile(screen.design, bars, margin, tables, glances)
        while tested:
            number, tested = take_bit(tested)
            _look_closer(screen, bars, Step(index, offset, groups), number)
            groups ^= (flagged(glances.lanes[number]) == 0) << number
        for number in range(unsigned(first // LANES), unsigned(-(-last // LANES))):
            screen.n_survivors[0] += count_ones(flagged(glances.lanes[number]))
        return settle(screen, bars, Step(index, offset, groups), found) if groups else found

    @helper
    def screen_block(screen: Screen, bars: Bars, margin: FoldMargin, start: int) -> tuple[int, int]:
        calls, block, tile, found = screen.calls, screen.block, screen.tile, 0
        width, n_heads = tile.tiling.groups * LANES, len(block.heads)
        if start == 0:
            list_heads(calls, screen.arrangement, block, screen.scratch, screen.heads)
            for index in range(n_heads):
                describe_head(screen.design, head_of(screen.heads, index))
        for step in range(start, -(-len(block.tails) // width) * n_heads):
            if found + width > len(screen.nominees):
                return found, step
            if step % n_heads == 0:
                tails = block.tails[step // n_heads * width :][:width]
                build_tile(calls, tails, block.tail_radices, screen.scratch, tile)
            found = judge(screen, bars, margin, (step % n_heads, step // n_heads * width), found)
        return found, -1

    return screen_block


_screen_singly, _screen_together = _screening(_settle_singly), _screening(_settle_together)


@kernel
def screen_by_class(screen: Screen, bars: Bars, margin: FoldMargin, start: int) -> tuple[int, int]:
    """Fill `nominees` and `figures` with what may reach a bar, from this step on.

    Work stops before they could overflow, so that the caller can raise the bars.
    Returns their number and the step to go on from, or -1.
    """
    set_bars(bars.folds, screen.folds)
    return _screen_singly(screen, bars, margin, start)


@kernel
def screen_by_fold(screen: Screen, bars: Bars, margin: FoldMargin, start: int) -> tuple[int, int]:
    """As `screen_by_class`, for tiles that are counted by fold."""
    return _screen_together(screen, bars, margin, start)
