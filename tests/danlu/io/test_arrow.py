import numpy as np
import pyarrow as pa
import pytest

from danlu.io.arrow import digest_keys, integers

DIGESTS = pa.array([bytes([n] * 8 + [255] * 8) for n in range(5)], pa.binary(16))


@pytest.mark.parametrize(
    "column",
    [DIGESTS, DIGESTS[2:4], DIGESTS[5:], pa.chunked_array([DIGESTS[3:], DIGESTS[:1]]),
     pa.chunked_array([DIGESTS[1:]]), pa.chunked_array([], DIGESTS.type)],
)  # fmt: skip
def test_a_digests_key_is_its_first_half_in_any_slice(column):
    expected = [int.from_bytes(each[:8], "little") for each in column.to_pylist()]
    assert digest_keys(column).tolist() == expected


def test_integers_of_a_slice():
    assert integers(pa.chunked_array([np.arange(6)])[2:5]).tolist() == [2, 3, 4]
