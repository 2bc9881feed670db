"""An isolation forest as the regressor that shap takes scikit-learn's for."""

from gpuforest.estimators.isolation import IsolationForest
from gpuforest.estimators.regressors import ExtraTreesRegressor
from gpuforest.model.fitted import HOST, Model
from gpuforest.training.isolation.shaping import usual_length


def path_regressor(isolating: IsolationForest) -> ExtraTreesRegressor:
    """Return a forest that predicts the mean length of a sample's paths, in steps."""
    model = isolating._fitted_model().trees
    forest, unit = model.host_forest(), usual_length(model.facts.all_bags[-1].sampling.n_draws)
    regressor = ExtraTreesRegressor(device=isolating.device, n_jobs=isolating.n_jobs)
    regressor._adopt(Model(forest._replace(values=forest.values * unit), HOST, model.facts), {})
    return regressor
