"""The launchers of SHAP values, proximities and quantiles."""
