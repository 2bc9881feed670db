"""The chains that a search tries, and how the effort and the table change them."""

import math

from gpuforest.training.auto.chains import ChainStyle

_STYLES = [
    ChainStyle(
        False, 6, 2, 0.35, 0.75, start=0.5, rate=0.3, shrinkage=8, n_trees=2, most_steps=120
    ),
    ChainStyle(True, 6, 1, 1.0, 0.8, start=0.7, rate=0.4, shrinkage=5, n_trees=2, most_steps=120),
    ChainStyle(True, 10, 2, 0.3, 0.7, 0.5, 0.3, 5, 2, 60, projects=True),
    ChainStyle(True, 16, 1, 0.5, 0.7, start=0.5, rate=0.3, shrinkage=1, n_trees=3, most_steps=30),
]
_MOST_COLUMNS = 64  # that a node searches, at an effort of 1


def choose_styles(effort: float, n_rows: int, n_columns: int) -> list[ChainStyle]:
    """Less effort tries fewer and shorter chains, and more takes smaller steps with more trees."""
    pace = math.sqrt(effort)
    styles = []
    for style in _STYLES[: math.ceil(len(_STYLES) * pace)]:
        most_features = max(_MOST_COLUMNS * pace, math.sqrt(n_columns)) / n_columns
        styles.append(
            style._replace(
                max_features=min(style.max_features, most_features),
                rate=style.rate / max(pace, 1),
                n_trees=math.ceil(style.n_trees * pace),
                most_steps=math.ceil(style.most_steps * effort),
            )
        )
    return styles
