"""The site, which scripts/docs builds."""

import re
import shutil
from pathlib import Path

import gpuforest

project = html_title = "gpuforest"
release = gpuforest.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = [str(Path(__file__).with_name("templates"))]

# The source folder is the checkout, so that a link means the same here and on GitHub.
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/*.rst", "docs/generated/*.rst"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
nitpicky = True

default_role = "code"
smartquotes = False  # default="auto" must be fit to copy
autodoc_typehints = "none"
numpydoc_show_class_members = False
numpydoc_attributes_as_param_list = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = html_copy_source = False


def add_sidebar(app, name, source):
    """The README's table of pages is the table of contents."""
    if name == root_doc:
        table = source[0].split("\n## Docs\n")[1]
        pages = dict.fromkeys(re.findall(r"\]\(([\w/]+)\.(?:md|rst)\)", table))
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", *pages, "```"])


def skip_inherited(app, what, name, member, skip, options):
    """scikit-learn documents its own methods, with links into its own site."""
    return skip or str(getattr(member, "__module__", "")).startswith("sklearn") or None


def add_index(app, error):
    if not error and app.builder.name == "html":
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.connect("source-read", add_sidebar)
    app.connect("autodoc-skip-member", skip_inherited)
    app.connect("build-finished", add_index)
