"""An ID3 forest that approves, refers or declines a loan, from six discrete columns.

The applicants are generated, and a points rule with some noise decides each case.
"""

import numpy as np
from sklearn.metrics import classification_report

from gpuforest import RandomForestClassifier

POINTS = {
    "age": {"under 30": 0, "30 to 55": 1, "over 55": 0},
    "income": {"low": 0, "middle": 2, "high": 4},
    "employment": {"none": 0, "temporary": 1, "permanent": 2},
    "home": {"rented": 0, "owned": 2},
    "credit history": {"poor": 0, "fair": 2, "good": 4},
    "marital status": {"single": 0, "married": 0},
}


def generate_applicants(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    columns, score = [], rng.normal(scale=0.5, size=n_rows)
    for points in POINTS.values():
        answers = rng.choice(list(points), n_rows)
        columns.append(answers)
        score += [points[answer] for answer in answers]
    decisions = np.array(["decline", "refer", "approve"])[np.digitize(score, [4.5, 7.5])]
    return np.column_stack(columns), decisions


X, y = generate_applicants(2000)
X_train, y_train, X_test, y_test = X[:1500], y[:1500], X[1500:], y[1500:]

forest = RandomForestClassifier(
    n_estimators=30,
    criterion="entropy",
    categorical_split="multiway",  # one branch per category
    max_samples=900,
    max_features_per_tree=5,
    max_features=None,  # every node tries all five
    voting="hard",
    random_state=0,
).fit(X_train, y_train)

accuracy = forest.score(X_test, y_test)
print(f"Accuracy on {len(X_test)} generated test rows: {accuracy:.1%}\n")
print(classification_report(y_test, forest.predict(X_test)))
for share, name in sorted(zip(forest.feature_importances_, POINTS, strict=True), reverse=True):
    print(f"{name:>14}  {share:.3f}")
