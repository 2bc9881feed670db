"""Rare rows: isolation forests and balanced forests, against their peers."""
