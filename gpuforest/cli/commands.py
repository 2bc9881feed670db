"""The three commands, and the one line that any mistake ends in."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

import gpuforest
from gpuforest.cli import options
from gpuforest.cli.features import wanted_names
from gpuforest.cli.files.reading import PARQUET, WORKBOOKS, read_table
from gpuforest.cli.files.table import Dialect
from gpuforest.cli.files.writing import check_outputs, choose_writer
from gpuforest.cli.fit import summary
from gpuforest.cli.fit.examples import Roles
from gpuforest.cli.fit.fitting import Request, fit_tables
from gpuforest.cli.fit.report import render_report
from gpuforest.cli.info import hardware, versions
from gpuforest.cli.messages import Mistake, counted, note
from gpuforest.cli.options import INPUT, OUTPUT
from gpuforest.cli.predicting import NewColumns, predict_table
from gpuforest.storage.atomic import replacing

_TABLE_SUFFIXES = (".csv", ".tsv", *PARQUET, *WORKBOOKS)
_INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(gpuforest.__version__)
def commands() -> None:
    """Random forests on the GPU or the CPU, for CSV, TSV, Parquet and Excel tables."""


@commands.command()
@click.argument("table", type=INPUT)
@click.option("--target", metavar="COLUMN", help="The column to predict.")
@click.option("--model", required=True, type=OUTPUT, help="Where to save the forest.")
@click.option("--test", type=INPUT, metavar="TABLE", help="Held-out rows to score.")
@click.option("--test-sheet", metavar="NAME", help="The sheet of the test table.")
@click.option("--report", type=OUTPUT, help="Where to write an HTML page with plots.")
@options.role_options
@options.forest_options
@options.device_options
@options.table_options
def fit(table: Path, model: Path, test: Path | None, report: Path | None, **given: Any) -> None:
    """Fit a forest on TABLE, save it and print its scores."""
    options.take_target(given)
    request = Request(
        table=table,
        test=test,
        dialect=options.take(given, Dialect),
        test_sheet=given.pop("test_sheet"),
        roles=options.take(given, Roles),
        extra_trees=given.pop("extra_trees"),
        auto=given.pop("auto"),
        intervals=given.pop("intervals"),
        parameters={name: value for name, value in given.items() if value is not None},
    )
    outputs = {"--model": model} | ({"--report": report} if report else {})
    check_outputs(outputs, [table, test or table])
    for option, path in outputs.items():
        if path.suffix.lower() in _TABLE_SUFFIXES:
            raise Mistake(f"{option} {path} is named like a table. Choose another suffix.")
    fitted = fit_tables(request)
    text = summary.as_text(fitted)
    with ExitStack() as stack:  # the report takes its place only after the model has
        if report:
            page = render_report(fitted)
            file = stack.enter_context(replacing(report))
            file.write(page)
            file.flush()  # so that a full disk shows before the model is replaced
        fitted.forest.save(model)
    click.echo(f"{text}\n\nWrote {' and '.join(map(click.format_filename, outputs.values()))}")


@commands.command()
@click.argument("model", type=INPUT)
@click.argument("table", type=INPUT)
@click.option("--output", required=True, type=OUTPUT, help="A .csv, .tsv, .parquet or .xlsx file.")
@click.option("--column", default="prediction", metavar="NAME", help="Name of the new column.")
@click.option("--probabilities", is_flag=True, help="Also add a column for each class.")
@click.option(
    "--interval",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Also add the ends of an interval that holds this share of targets, such as 0.9.",
)
@click.option(
    "--at",
    type=click.FloatRange(0),
    multiple=True,
    metavar="TIME",
    help="Also add a survival forest's chance of no event by this time. May be repeated.",
)
@options.device_options
@options.table_options
def predict(model: Path, table: Path, output: Path, **given: Any) -> None:
    """Copy TABLE to the output, with the prediction of MODEL as a last column."""
    dialect, wanted = options.take(given, Dialect), options.take(given, NewColumns)
    check_outputs({"--output": output}, [model, table])
    write = choose_writer(output)
    forest = gpuforest.load(model).set_params(**given)
    wanted.check(forest)
    rows = read_table(table, wanted_names(forest._fitted_model().facts.schema), dialect)
    predictions = predict_table(forest, rows, wanted)
    with replacing(output) as file:
        write(predictions, file)
    click.echo(f"Wrote {counted(len(rows.row_numbers), 'row')} to {click.format_filename(output)}")


@commands.command()
def info() -> None:
    """Show versions, and the GPU found or why none is usable."""
    click.echo(summary.list_facts(versions() | hardware()))


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status: 1 for a mistake, and 2 for a wrong option."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(message)  # type: ignore[assignment]
            return (
                commands.main(list(arguments) or ["--help"], "gpuforest", standalone_mode=False)
                or 0
            )
    except click.ClickException as error:
        note(error.format_message(), "Error")
        return error.exit_code
    except click.Abort:
        note("Interrupted.", "Error")
        return _INTERRUPTED
    except OSError as error:
        note(f"{error.filename}: {error.strerror}." if error.filename else error, "Error")
    except MemoryError as error:
        note(f"Out of memory. {error} Use fewer rows or trees, or --min-samples-leaf.", "Error")
    except (ValueError, RuntimeError) as error:  # how forests refuse a value, a file or a device
        note(error, "Error")
    return 1
