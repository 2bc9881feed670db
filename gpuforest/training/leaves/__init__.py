"""The kinds of leaves, as a fit and its scores see them."""
