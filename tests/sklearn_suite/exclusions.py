"""The tests in scikit-learn's test_forest.py and test_iforest.py that we fail, and why.

Where such a test also checks public behaviour, its entry says which of ours does.
"""

from enum import Enum


class Reason(Enum):
    PRIVATE = "uses private members"
    JOBLIB = "needs joblib back ends"
    REFIT = "refits a single tree"
    REFUSAL = "expects a refusal that is not needed"
    DIFFERENCE = "meets a difference stated in docs/migration.md"


# A pattern for the start of a test's name, the reason, and the details.
EXCLUSIONS = [
    ("test_backend_respected", Reason.JOBLIB, "the CPU engine runs its own threads"),
    ("test_estimators_samples", Reason.REFIT, "test_voting.py rebuilds the leaves from the rows"),
    ("test_validate_y_class_weight", Reason.PRIVATE, "_validate_y_class_weight; test_weights.py"),
    ("test_class_weights_forest", Reason.PRIVATE, "_sample_weight; test_weights.py"),
    ("test_max_samples_geq_one", Reason.PRIVATE, "_n_samples_bootstrap; test_weights.py"),
    (
        "test_oob_not_computed_twice",
        Reason.PRIVATE,
        "_set_oob_score_and_attributes; test_warm_start.py",
    ),
    ("test_mse_criterion_object_segfault_smoke_test", Reason.PRIVATE, "tree._criterion.MSE"),
    (
        "test_classifier_error_oob_score_multiclass_multioutput",
        Reason.REFUSAL,
        "several multiclass outputs are scored out of bag; test_oob.py",
    ),
    (
        "test_max_samples_bootstrap",
        Reason.REFUSAL,
        "it samples without replacement; test_groups.py",
    ),
    (
        "test_distribution",
        Reason.DIFFERENCE,
        "a tree numbers its splits before its leaves; test_parameters.py",
    ),
    ("test_max_samples_consistency", Reason.PRIVATE, "_max_samples; test_isolation.py"),
    ("test_iforest_chunks_works", Reason.PRIVATE, "counts calls of _iforest.get_chunk_n_rows"),
    (
        r"test_regression_criterion\[absolute_error-RandomForestRegressor",
        Reason.DIFFERENCE,
        "its seed gives other trees, which score under its bar, as they do for one seed in "
        "fifteen in either library; test_absolute_error.py",
    ),
    (
        "test_iforest_sparse_input_float_contamination",
        Reason.DIFFERENCE,
        "its seed gives other trees, in which two rows tie at the offset, as they do for a tenth "
        "of the seeds in either library; test_isolation.py",
    ),
    # From scikit-learn 1.10 on.
    ("test_categorical_absolute_error_unsupported", Reason.REFUSAL, "it takes categories"),
    ("test_fit_categorical_raw_labels_are_reencoded", Reason.PRIVATE, "_categorical_encoder"),
    ("test_no_sparse_with_categorical", Reason.REFUSAL, "sparse columns can be categorical"),
    ("test_extratrees_high_cardinality_categorical", Reason.REFUSAL, "any number of levels"),
    ("test_warm_start_with_categorical_features_raises", Reason.REFUSAL, "the levels are kept"),
]
