"""The real tables, and their division into a half for tuning and a half that is set aside."""

import zlib
from typing import Any

from bench.data import Problem, Table

N_FOLDS = 3
_MANY_ROWS, _HUGE_ROWS, _MOST_ROWS = 12_000, 100_000, 300_000


def _classes(package: str, target: str, *dropped: str) -> Table:
    return Table(package, target, is_regression=False, dropped=dropped)


def _numbers(package: str, target: str, *dropped: str) -> Table:
    return Table(package, target, dropped=dropped)


# A first design was tried on these, so none of them can be set aside.
_SEEN = {
    "credit_data": _classes("modeldata", "Status"),
    "mlc_churn": _classes("modeldata", "churn"),
    "wa_churn": _classes("modeldata", "churn"),
    "cells": _classes("modeldata", "class", "case"),
    "attrition": _classes("modeldata", "Attrition"),
    "Caravan": _classes("ISLR", "Purchase"),
    "OJ": _classes("ISLR", "Purchase"),
    "hpc_data": _classes("modeldata", "class"),
    "Wage": _classes("ISLR", "education", "logwage", "region"),
    "ames": _numbers("modeldata", "Sale_Price"),
    "concrete": _numbers("modeldata", "compressive_strength"),
    "diamonds": _numbers("ggplot2", "price"),
    "Computers": _numbers("Ecdat", "price"),
    "College": _numbers("ISLR", "Outstate"),
    "CPS1988": _numbers("AER", "wage"),
    "deliveries": _numbers("modeldata", "time_to_delivery"),
}
_BINARY = {
    "Fertility": _classes("AER", "morekids"),
    "HMDA": _classes("AER", "deny"),
    "HealthInsurance": _classes("AER", "insurance"),
    "dengue": _classes("DAAG", "NoYes"),
    "spam7": _classes("DAAG", "yesno"),
    "nassCDS": _classes("DAAG", "dead", "injSeverity", "caseid"),
    "lending_club": _classes("modeldata", "Class"),
    "stackoverflow": _classes("modeldata", "Remote"),
    "taxi": _classes("modeldata", "tip"),
    "email": _classes("openintro", "spam", "time"),
}
_MULTICLASS = {
    "BEPS": _classes("carData", "vote"),
    "Chile": _classes("carData", "vote"),
    "olive": _classes("dslabs", "area", "region"),
    "Fishing": _classes("Ecdat", "mode", "price", "catch"),
    "digits": _classes("sklearn", "target"),
    "Kershaw": _classes(
        "Stat2Data", "Result", "Outcome", "Class", "Swing", "Time", "ABEvent", "Batter"
    ),
}
_REGRESSION = {
    "Boston": _numbers("MASS", "medv"),
    "car_prices": _numbers("modeldata", "Price"),
    "check_times": _numbers("modeldata", "check_time", "package"),
    "hotel_rates": _numbers("modeldata", "avg_price_per_room", "arrival_date"),
    "Sacramento": _numbers("modeldata", "price"),
    "weather": _numbers("nycflights13", "visib", "time_hour", "year"),
    "bdims": _numbers("openintro", "wgt"),
    "quakes": _numbers("datasets", "mag"),
    "Chem97": _numbers("mlmRev", "score", "student", "gcsecnt")._replace(codes=("lea", "school")),
    "BudgetFood": _numbers("Ecdat", "wfood"),
    "NMES1988": _numbers("AER", "visits"),
    "RiceFarms": _numbers("plm", "price", "noutput"),
}


def _every_fifth(tables: dict[str, Table]) -> dict[str, Table]:
    names = sorted(tables, key=lambda name: zlib.crc32(name.encode()))
    return {name: tables[name] for name in names[::5]}


TUNING = _SEEN | _every_fifth(_BINARY) | _every_fifth(_MULTICLASS) | _every_fifth(_REGRESSION)
SET_ASIDE = {
    name: table
    for name, table in (_BINARY | _MULTICLASS | _REGRESSION).items()
    if name not in TUNING
} | {  # so that it is half of all
    "SmokeBan": _classes("AER", "smoker"),
    "txhousing": _numbers("ggplot2", "median", "volume"),
}


def splits(name: str, table: Table) -> list[Problem]:
    """Return folds that each hold out a third. A large table, which has less noise, gets fewer."""
    X, y = table.load(name, _MOST_ROWS)
    X = _with_categories(X.reset_index(drop=True), table.codes)
    n_splits = N_FOLDS - (len(y) > _MANY_ROWS) - (len(y) > _HUGE_ROWS)
    tests = [X.index % N_FOLDS == fold for fold in range(n_splits)]
    return [Problem(X[~test], y[~test], X[test], y[test], table.is_regression) for test in tests]


def _with_categories(X: Any, codes: tuple[str, ...]) -> Any:
    """Return a table that every library reads: plain names, and no missing category."""
    for name in [*X.select_dtypes(exclude="number"), *codes]:
        X[name] = X[name].astype(str).fillna("?").astype("category")
    return X.set_axis([f"c{j}" for j in range(X.shape[1])], axis=1)
