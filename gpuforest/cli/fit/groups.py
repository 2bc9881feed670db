"""`--groups`: the column that says which rows belong together."""

import polars as pl

from gpuforest.cli.files.columns import ColumnReader
from gpuforest.cli.files.table import RawTable, name_key
from gpuforest.cli.labels import learn_labels, match_classes
from gpuforest.cli.messages import Mistake, counted, listed, note, quote
from gpuforest.inputs.parsing.spelling import Spelling


def read_groups(columns: ColumnReader, name: str, kept: pl.Series, keep_case: bool) -> pl.Series:
    """Return the group of each of the `kept` rows."""
    table = columns.table
    (j,) = table.find([name])
    labels = learn_labels(columns, j, keep_case)
    title = f"{table.path}: --groups {quote(name)}"
    if len(lacking := table.row_numbers.filter(labels.is_null() & kept)):
        raise Mistake(
            f"{title} is missing in {counted(len(lacking), 'row')}, such as row {lacking[0]}. "
            "Give every row a group. If NA or the like is a group's name, pass --missing ''."
        )
    labels = labels.filter(kept)
    if labels.n_unique() == 1:
        raise Mistake(f"{title} is {quote(labels[0])} in every row. It needs two groups or more.")
    return labels


def note_shared_groups(test: RawTable, name: str, groups: pl.Series, spelling: Spelling) -> None:
    """A test table needs no groups. If it has the training table's, it answers another question."""
    if name_key(name) not in map(name_key, test.names):
        return
    known = set(groups.unique())
    labels = match_classes(ColumnReader(test, spelling), test.find([name])[0], known)
    if len(shared := labels.filter(labels.is_in(known))):
        note(
            f"{test.path} has {counted(len(shared), 'row')} from groups of the training table: "
            f"{listed(shared.unique(maintain_order=True), 3)}. Its scores may therefore be better "
            "than those on new groups, which the out-of-bag scores estimate."
        )
