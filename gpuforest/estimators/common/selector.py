"""What the selectors of features share: taking columns of any table, and their files."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from scipy.sparse import issparse
from sklearn.base import MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, get_tags

from gpuforest.engines.choice import Chooser, run_or_fall_back
from gpuforest.engines.devices import engine_holding
from gpuforest.estimators.base import BaseForest
from gpuforest.estimators.common.attributes import column_attributes
from gpuforest.estimators.common.saving import Storable
from gpuforest.inputs import Schema, read_rows
from gpuforest.inputs.sources.arrays import as_array
from gpuforest.inputs.sources.frames import FrameSource
from gpuforest.inputs.sources.records import RecordSource, as_records
from gpuforest.storage.columns import describe_schema, read_schema
from gpuforest.storage.fields import Fields, packed


class Selection(NamedTuple):
    schema: Schema
    support: np.ndarray  # bool (n_columns,)


class ForestSelector(SelectorMixin, MetaEstimatorMixin, Storable):
    estimator: BaseForest
    support_: np.ndarray
    _model: Selection

    def transform(self, X: Any) -> Any:
        """Return only the selected features.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        table of shape (n_samples, n_selected)
            The same kind of table as `X`. Dicts and a Series give an array.

        Examples
        --------
        >>> from sklearn.datasets import make_friedman1
        >>> from gpuforest import OOBFeatureSelector, RandomForestRegressor
        >>> X, y = make_friedman1(300, 8, random_state=0)  # only five features matter
        >>> selector = OOBFeatureSelector(RandomForestRegressor(30, random_state=0))
        >>> selector.fit(X, y).transform(X).shape
        (300, 5)
        """
        schema = self._fitted_model().schema

        def take(_: Chooser, X: Any) -> Any:
            read_rows(X, schema)  # refuses what `fit` would have refused
            if is_into_dataframe(X):
                X = FrameSource(X, schema).frame.to_native()
            elif records := as_records(X, schema):
                X = RecordSource(records, schema).X
            return _take_columns(X, np.flatnonzero(self.support_))

        return run_or_fall_back(self.estimator.device, None, take, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _get_support_mask(self) -> np.ndarray:
        self._fitted_model()
        return self.support_

    @classmethod
    def _describe(cls, model: Selection) -> dict[str, Any]:
        return {"columns": describe_schema(model.schema), "support": packed(model.support)}

    @classmethod
    def _read(cls, fields: Fields) -> Selection:
        schema = read_schema(fields.part("columns"))
        return Selection(schema, fields.flags("support", schema.n_columns))

    @classmethod
    def _attributes(cls, model: Selection) -> dict[str, Any]:
        return column_attributes(model.schema) | {"support_": model.support}


def _take_columns(X: Any, chosen: np.ndarray) -> Any:
    if is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        if not len(chosen) and frame.implementation.is_pandas_like():
            return X.iloc[:, :0]  # narwhals would drop the rows too
        return frame[:, chosen.tolist()].to_native()
    if issparse(X):
        return X.tocsr()[:, chosen]
    with engine_holding(X) as home:
        return (as_array(X) if home.xp is np else home.adopt(X))[:, chosen]
