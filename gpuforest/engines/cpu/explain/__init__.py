"""The hot loops of SHAP values, importances, proximities and quantiles."""
