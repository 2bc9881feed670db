"""One file per objective, as parts.py describes it, and what several of them share."""
