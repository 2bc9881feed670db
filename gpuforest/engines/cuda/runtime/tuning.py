"""Sizes that decide how the GPU does its work. None of them changes a result."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """The defaults suit an H100. Tests shrink them, to reach every path.

    Not yet timed on a GPU: cached_bytes, dense_percent, tile_levels, loads_in_flight, wide_rows
    and copy_threads.
    """

    tiny_rows: int = 16  # up to here a node needs no histogram; at most 32
    small_rows: int = 1024  # up to here one warp finishes a node's whole subtree; at most 16,384
    chunk_rows: int = 8192  # of a large node, per block; at most 16,384
    stage_rows: int = 64  # above this, a node that draws few columns gathers their codes only once
    cached_bytes: int = 2**25  # a smaller table of codes stays in the cache, in either layout
    dense_percent: int = 50  # of the rows at which reading whole columns ties with reading rows
    tile_levels: int = 32  # in small nodes, a column with more levels is searched alone
    loads_in_flight: int = 0  # codes that a lane loads at once; 0 chooses by the number of draws
    warp_shared: int = 10 * 1024  # bytes of histogram that a warp aims at
    block_shared: int = 72 * 1024  # and a block
    spill_bytes: int = 2**30  # past this or the device's limit, a histogram goes to global memory
    subtree_blocks: int = 5  # per multiprocessor, which bounds the registers of grow_subtrees
    search_blocks: int = 2  # likewise for search_chunks, at 512 threads
    batch_entries: int = 2**28  # distinct rows of the trees that grow together
    batch_trees: int = 2**14
    is_lean: bool = False  # do without the memory that only makes growth faster
    slab_cells: int = 2**26  # ranked by one sort
    walk_shared: int = 2**30  # most bytes of rows that a predicting block stages
    wide_rows: int = 32  # that it stages if each has over 1 KiB; a power of two
    order_visits: int = 2**23  # from this many (row, tree) pairs on, similar rows walk together
    chunk_visits: int = 2**28  # (row, tree) pairs predicted at a time
    upload_bytes: int = 2**24  # of host rows per pinned buffer
    copy_threads: int = 8  # that fill it, if n_jobs allows as many
