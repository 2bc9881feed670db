"""The chains that a search tries, and how the effort and the table change them."""

import math

from gpuforest.training.auto.chains import ChainStyle

# fmt: off
_STYLES = [
    #          random depth leaf features samples start rate shrinkage trees steps projects gain
    ChainStyle(False,   6,   2,   0.3,    0.75,   0.5,  0.25,   5,       2,   150,  False,  0.0),
    ChainStyle(True,    6,   1,   1.0,    0.8,    0.7,  0.4,    5,       2,   120,  False,  0.3),
    ChainStyle(True,   24,   1,   0.5,    0.9,    0.0,  0.4,    0.3,     5,    20,  True,   1.0),
    ChainStyle(True,   10,   2,   0.3,    0.7,    0.5,  0.3,    5,       2,    60,  True,   0.3),
]
# fmt: on
_MOST_COLUMNS = 64  # that a node searches, at an effort of 1


def choose_styles(effort: float, n_columns: int) -> list[ChainStyle]:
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
