"""Shortened names can still be told apart."""

from hypothesis import given
from hypothesis import strategies as st

from gpuforest.plot.canvas import short_names

QUESTION = "How satisfied were you with the {} at your last visit to one of our shops?"


def test_names_that_differ_in_the_middle_show_where():
    topics = ["prices", "staff", "stairs"]
    short = short_names([*map(QUESTION.format, topics), "age"])
    assert all(topic in name for topic, name in zip([*topics, "age"], short, strict=True))


@given(
    st.lists(st.lists(st.sampled_from(["a" * 20, "b", " ", "\n", r"\n", " #1"])).map("".join)),
    st.integers(8, 40),
)
def test_any_names_end_up_short_printable_and_distinct(names, most):
    short = short_names(names, most)
    assert len(set(short)) == len(names)
    assert all(len(name) <= most and name.isprintable() for name in short)
