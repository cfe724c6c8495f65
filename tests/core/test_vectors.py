import numpy as np

from rig_nb.jobs.vectors import FLOAT, Vectors


def packed(*values):
    return np.array(values, FLOAT).tobytes()


def test_vectors_that_come_in_any_order_reach_every_row_of_their_text():
    numbers = [n % 700 if n % 9 else None for n in range(1000)]
    vectors = Vectors([None if n is None else b"%d" % n for n in numbers])
    for part in (range(400, 700), range(0), range(400)):
        vectors.add({b"%d" % n: packed(n, -n) for n in part if n in numbers})
    expected = [[np.nan] * 2 if n is None else [n, -n] for n in numbers]
    np.testing.assert_array_equal(vectors.finished(), expected)
    assert not vectors.differ_in_length


def test_a_vector_of_another_length_is_noticed():
    vectors = Vectors([b"a", b"b"])
    vectors.add({b"a": packed(1, 2)})
    vectors.add({b"b": packed(1, 2, 3)})
    assert vectors.differ_in_length


def test_texts_that_are_all_empty_have_no_columns():
    assert Vectors([None, None]).finished().shape == (2, 0)
