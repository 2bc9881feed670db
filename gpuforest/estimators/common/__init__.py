"""What the estimators share: attributes, checks of parameters, docstrings and saving."""
