"""Random boxes for the property tests."""

from hypothesis import strategies as st

from boxvet.boxes import Boxes

span = st.lists(st.integers(0, 10**6), min_size=2, max_size=2, unique=True).map(sorted)
row = st.tuples(st.integers(0, 2), span, span).map(lambda r: [r[0], *(r[i][j] / 1e6 for j in (0, 1) for i in (1, 2))])
boxes = st.lists(row, min_size=1, max_size=8).map(lambda rows: Boxes.tidy(rows)[0])
