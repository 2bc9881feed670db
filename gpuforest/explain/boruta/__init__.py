"""Boruta: a column is relevant if it keeps beating shuffled copies of the columns."""
