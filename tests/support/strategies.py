"""Strategies for Hypothesis."""

from functools import partial

from hypothesis import strategies as st

# This is the default alphabet, which Hypothesis would take seconds to work out from the codec.
any_text = partial(st.text, st.characters(exclude_categories=["Cs"]))
