"""The estimators that grow honest trees, and so give confidence intervals."""
