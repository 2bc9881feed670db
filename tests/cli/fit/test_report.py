"""The report is one page, with every parameter, in which a table's text stays text."""

import base64
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

import gpuforest
from tests.cli.samples import graded, houses

TAG, FORMULA = "</title><script>a()</script>", r"$\frac{$ 面积"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += [data] if data.strip() else []


@pytest.mark.parametrize(("make", "n_pictures"), [(graded, 9), (houses, 5)])
def test_the_report_stands_alone_and_keeps_text_as_text(cli, make, n_pictures):
    names = {"grade": TAG, "price": TAG, "floor_area": FORMULA}
    for name, seed in [("train.csv", 0), ("test.csv", 1)]:
        make(seed=seed).replace("low", "<b>low").rename(columns=names).to_csv(name, index=False)
    _, err = cli(f"fit train.csv --target '{TAG}' --model m --test test.csv --report r.html")
    assert not err
    page = Page("r.html")
    assert not page.tags & {"script", "b"}
    assert {f"Forest for {TAG}", FORMULA} <= set(page.texts)
    for name, value in gpuforest.load("m").get_params().items():
        assert page.texts[page.texts.index(name) + 1] == repr(value)
    assert len(page.links) == n_pictures
    pictures = [link.removeprefix("data:image/svg+xml;base64,") for link in page.links]
    drawn = [ElementTree.fromstring(base64.b64decode(svg, validate=True)) for svg in pictures]
    assert FORMULA in set(drawn[0].itertext())
