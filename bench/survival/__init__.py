"""Survival forests beside ranger, randomForestSRC, grf, scikit-survival and comprisk."""
