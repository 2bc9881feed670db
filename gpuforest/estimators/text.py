"""A fitted forest's trees, in words."""

from gpuforest.estimators.fitting import Fitting
from gpuforest.export.description import Description
from gpuforest.export.text import tree_text
from gpuforest.model.fitted import Model


class Text(Fitting):
    def export_text(self, tree: int = 0, *, max_depth: int | None = None) -> str:
        """Return one tree as indented text, with the names of columns, levels and classes.

        A branch that ends shows its mean or commonest class, and its distinct training rows.
        One that `max_depth` cuts short also shows how many leaves it hides.
        """
        return tree_text(describe_tree(self._fitted_model(), tree), max_depth)


def describe_tree(model: Model, tree: int) -> Description:
    return Description(model.host_forest(), tree, model.facts.schema, model.facts.classes)
