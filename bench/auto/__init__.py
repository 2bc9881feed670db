"""The self-tuning forests against gradient boosting, on real tables."""
