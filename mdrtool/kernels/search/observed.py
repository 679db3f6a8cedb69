"""The screen of the observed outcome: count each table, and score exactly what may matter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from mdrtool.kernels.compiling import helper, inlined, kernel, unsigned
from mdrtool.kernels.instructions import count_ones
from mdrtool.kernels.search.arrangement import ArrangedCalls, Arrangement
from mdrtool.kernels.search.caps import Caps, cap_columns, drop_capped
from mdrtool.kernels.search.cells import clear
from mdrtool.kernels.search.exact import PER_FOLD, SCORE, Tallies, assess, assess_parts
from mdrtool.kernels.search.folds import keep_contenders, read_tables
from mdrtool.kernels.search.heads import Head, list_side
from mdrtool.kernels.search.lanes import assess_lane, take_bit
from mdrtool.kernels.search.layout import Bars, Block, Design, FoldMargin
from mdrtool.kernels.search.members import cross_members
from mdrtool.kernels.search.rough import RoughFolds, RoughMargins, drop_losers, set_bars
from mdrtool.kernels.search.survivors import fill_table, may_rank
from mdrtool.kernels.search.suspects import Suspects, examine, suspect
from mdrtool.kernels.search.tables import Heads, count_tables
from mdrtool.kernels.search.tiles import Tile, build_tile, strips_of
from mdrtool.kernels.search.whole_sample import RANKS, WINS, Glances, glance_at_tile
from mdrtool.kernels.vectors import LANES, WIDE, Array


class Screen(NamedTuple):
    """A block, whose factors are numbered as its arranged calls are, and working memory."""

    calls: ArrangedCalls
    design: Design
    arrangement: Arrangement
    block: Block
    radices: Array  # the head's, then the tail's
    heads: Heads
    tile: Tile
    glances: Glances
    suspects: Suspects
    caps: Caps
    rough: RoughFolds  # of no folds, if that look is left out
    margins: RoughMargins
    folds: Any  # a `Survivor`, or `FoldTables` if the tile is counted by fold
    exact: Tallies
    nominees: Array  # [nominee]: its head and its tail
    figures: Array  # [nominee, figure]
    n_survivors: Array  # [WINS or RANKS]: the tables so far that the whole sample left for it


class Step(NamedTuple):
    """A head with a tile."""

    number: int
    head: Head
    first_tail: int
    groups: int  # a bit for each that holds a table which may win or rank


@inlined
def _nominate(screen: Screen, bars: Bars, step: Step, place: int, found: int) -> int:
    """Keep the table that `assess` has just seen, if it reaches a bar."""
    figures = screen.figures[found]
    is_wanted = figures[SCORE] >= bars.score
    for fold in range(len(screen.design.sizes) - 1):
        is_wanted |= figures[PER_FOLD + fold] >= bars.folds[fold]
        bars.folds[fold] = max(bars.folds[fold], figures[PER_FOLD + fold])
    if is_wanted:
        assess_parts(screen.design, screen.radices, screen.exact, figures)
        set_bars(bars.folds, screen.margins)
        screen.nominees[found, 0], screen.nominees[found, 1] = step.number, step.first_tail + place
    return found + is_wanted


@inlined
def _drop_losers(screen: Screen, bars: Bars, step: Step) -> tuple[int, Array]:
    """Gives the groups that are left, and the head's members."""
    (rows, columns), groups, glances = screen.heads.sides, step.groups, screen.glances
    members = rows.members.vectors[rows.of_head[unsigned(step.number)]]
    if len(columns.factors):
        others = columns.members.vectors[columns.of_head[unsigned(step.number)]]
        shape = rows.parts.totals.shape[1], columns.parts.totals.shape[1]
        cross_members(members, others, shape, screen.heads.members)
        members = screen.heads.members
    if len(screen.caps.rows):
        tables = screen.tile, step.head, step.number, members
        groups = drop_capped(bars, tables, (glances, groups), screen.caps)
    _count_survivors(glances.lanes, groups, screen.n_survivors)
    if groups and screen.rough.n_folds:
        tails = screen.tile.members, step.first_tail
        groups = drop_losers(screen.rough, members, tails, (glances, groups), screen.margins)
    return groups, members


@inlined
def _count_survivors(lanes: Array, groups: int, counts: Array) -> None:
    while groups:
        group, groups = take_bit(groups)
        counts[WINS] += count_ones(lanes[group, WINS])
        counts[RANKS] += count_ones(lanes[group, RANKS])


@inlined
def _settle_singly(screen: Screen, bars: Bars, step: Step, found: int) -> int:
    design, tile, work, lanes = screen.design, screen.tile, screen.folds, screen.glances.lanes
    groups, of_head = _drop_losers(screen, bars, step)
    may_fall_short = bars.score > 0 and not design.by_fit
    while groups:
        group, groups = take_bit(groups)
        unsure = lanes[group, RANKS] & ~lanes[group, WINS] if may_fall_short else 0
        left = (lanes[group, WINS] | lanes[group, RANKS]) & ~unsure
        if unsure:
            seen = screen.glances, unsure, of_head
            left |= may_rank(design, bars.score, (tile, step.head, group), seen, work)
        while left:
            lane, left = take_bit(left)
            members = of_head, tile.members[unsigned(group * LANES + lane)]
            fill_table(members, tile.tiling.n_cells, work, screen.exact)
            assess(design, screen.radices, screen.exact, screen.figures[found])
            found = _nominate(screen, bars, step, group * LANES + lane, found)
    return found


@inlined
def _settle_together(screen: Screen, bars: Bars, step: Step, found: int) -> int:
    design, tile, work, lanes = screen.design, screen.tile, screen.folds, screen.glances.lanes
    groups, _ = _drop_losers(screen, bars, step)
    for first in range(0, tile.tiling.groups, WIDE):
        own = groups >> first & (1 << WIDE) - 1
        if own:
            keep_contenders(design, (tile, step.head, first), bars, (screen.glances, own), work)
    while groups:
        group, groups = take_bit(groups)
        left = lanes[group, WINS] | lanes[group, RANKS]
        if left:
            read_tables((tile, step.head, group), work.folds.cells)
            work.is_weighed[0] = False
        while left:
            lane, left = take_bit(left)
            figures = screen.figures[found]
            assess_lane(design, screen.radices, work.folds.cells, lane, screen.exact, figures)
            found = _nominate(screen, bars, step, group * LANES + lane, found)
    return found


def _screening(settle: Callable[[Screen, Bars, Step, int], int]) -> Callable[..., Any]:
    """Build the screen around one way to look at the folds of what the whole sample leaves."""

    @inlined
    def judge(
        screen: Screen, bars: Bars, margin: FoldMargin, at: tuple[int, int], found: int
    ) -> int:
        (number, offset), tile, glances = at, screen.tile, screen.glances
        span = screen.block.spans[unsigned(number)]
        first, last = max(span[0] - offset, 0), min(span[1] - offset, tile.tiling.groups * LANES)
        if last <= first:
            return found
        strips = strips_of(tile.tiling, first, last)
        head = count_tables(screen.arrangement, tile, screen.heads, number, strips)
        tables = tile, head, (first, last)
        groups, tested = glance_at_tile(screen.design, bars, margin, tables, glances)
        while tested:
            group, tested = take_bit(tested)
            own = (tile, head, group), (number, offset + group * LANES), glances
            suspect(screen.design, bars, (screen.calls, screen.block), own, screen.suspects)
        return settle(screen, bars, Step(number, head, offset, groups), found) if groups else found

    @helper
    def screen_block(screen: Screen, bars: Bars, margin: FoldMargin, start: int) -> tuple[int, int]:
        calls, block, tile, heads = screen.calls, screen.block, screen.tile, screen.heads
        width, n_heads, suspects = tile.tiling.groups * LANES, len(block.heads), screen.suspects
        for side in range(2 if start == 0 else 0):
            list_side(calls, screen.arrangement, heads.sides[side], heads.everyone)
        step, stop = start, -(-len(block.tails) // width) * n_heads
        found = suspects.n_found[0] = 0
        set_bars(bars.folds, screen.margins)
        while step < stop and max(found, suspects.n_found[0]) + width <= len(screen.nominees):
            run, number = divmod(step, n_heads)
            if number == 0:
                tails = block.tails[run * width :][:width]
                build_tile(calls, tails, block.tail_radices, heads.everyone, tile)
                cap_columns(tile, screen.glances.scale, screen.caps)
                clear(heads.recent[0].stamps)
                clear(heads.recent[1].stamps)
            found, step = judge(screen, bars, margin, (number, run * width), found), step + 1
        examine(screen.design, bars, (calls, block), suspects.waiting, suspects)
        return found, step if step < stop else -1

    return screen_block


_screen_singly, _screen_together = _screening(_settle_singly), _screening(_settle_together)


@kernel
def screen_by_class(screen: Screen, bars: Bars, margin: FoldMargin, start: int) -> tuple[int, int]:
    """Fill `nominees` and `figures` with what reaches a bar, from this step on, and the suspects.

    Work stops before either could overflow, so that the caller can raise the bars.
    Returns the number of nominees and the step to go on from, or -1.
    """
    return _screen_singly(screen, bars, margin, start)


@kernel
def screen_by_fold(screen: Screen, bars: Bars, margin: FoldMargin, start: int) -> tuple[int, int]:
    """As `screen_by_class`, for tiles that are counted by fold."""
    return _screen_together(screen, bars, margin, start)
