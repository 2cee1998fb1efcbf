"""Files that other packages write, and those that they must be able to read."""

import gzip
import itertools

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import sparsegg as sg

sparse = pytest.importorskip("sparse")

FILLS = [("f8", 0), ("f8", np.nan), ("f4", -np.inf), ("i8", 2**62 + 1), ("u1", 200), ("c8", 1j), ("?", True)]


def make_array(shape, dtype, fill):
    """About half of the elements equal `fill`, and some of the others are zero."""
    rng = np.random.default_rng(len(shape))
    return np.where(rng.random(shape) < 0.5, np.array(fill, dtype), rng.integers(3, size=shape).astype(dtype))


def assert_reads_as(path, expected, fill):
    tensor = sg.read(path)
    assert_array_equal(tensor.to_dense(), expected.astype("i2") if expected.dtype == "u1" else expected, strict=True)
    assert_array_equal(tensor.fill, fill)


@pytest.mark.parametrize(("dtype", "fill"), FILLS)
@pytest.mark.parametrize("shape", [(), (7,), (4, 5), (0, 3), (3, 2, 4, 2)])
def test_pydata_files_keep_their_elements_and_fill(shape, dtype, fill, tmp_path):
    expected, path = make_array(shape, dtype, fill), tmp_path / "a.npz"
    listed = sparse.COO.from_numpy(expected, fill_value=np.array(fill, dtype)[()])
    axes = [axes for count in range(1, len(shape)) for axes in itertools.combinations(range(len(shape)), count)]
    # Numba compiles the conversion anew for each element type, which takes seconds.
    compressed = [sparse.GCXS.from_coo(listed, choice) for choice in axes or [None] if dtype == "f8"]
    for array in [listed, *compressed]:
        sparse.save_npz(path, array)
        assert_reads_as(path, expected, array.fill_value)
        with np.load(path) as archive:
            members = {name: archive[name] for name in archive if name != "format"}
        # Older versions save no `format`, and below rank 2 their GCXS has no compressed axes.
        if "indptr" in members and len(shape) < 2:
            members |= {"indptr": (), "compressed_axes": None}
        np.savez(path, **members)
        assert_reads_as(path, expected, array.fill_value)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"fill_value": 0.5}, "cannot have the fill value 0.5"),
        ({"fill_value": [1, 2]}, "`fill_value`.* is not a single number"),
        ({"compressed_axes": [3]}, "distinct axes from 0 to 2"),
        ({"compressed_axes": [0, 0]}, "distinct axes from 0 to 2"),
        ({"indices": [6]}, "is 6, but must be at least 0 and below 6"),
        ({"shape": [2, 2**40, 2**40]}, "too large for GCXS"),
    ],
)
def test_malformed_gcxs_is_rejected(changes, cause, tmp_path):
    members = {"shape": [2, 2, 3], "data": [4], "indptr": [0, 0, 1], "indices": [5], "compressed_axes": [0]}
    np.savez(tmp_path / "a.npz", **members | changes)
    with pytest.raises(sg.Error, match=f"a.npz.*{cause}"):
        sg.read(tmp_path / "a.npz")


def test_transposed_coordinates_are_rejected(tmp_path):
    np.savez(tmp_path / "a.npz", shape=[4, 4], data=[1, 2, 3], coords=[[0, 1], [1, 2], [2, 3]])
    with pytest.raises(sg.Error, match=r"must be \[2, 3\], but is \[3, 2\]"):
        sg.read(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "load"), [("b.npz", lambda path: sp.load_npz(path).toarray()), ("b.mm", scipy.io.mmread), ("b.npy", np.load)]
)
def test_scipy_sees_the_fill_of_a_written_tensor(name, load, tmp_path):
    expected = make_array((4, 5), "f8", np.inf)
    sg.write(tmp_path / name, sparse.COO.from_numpy(expected, fill_value=np.inf))
    assert_array_equal(load(tmp_path / name), expected)


def test_gzip_padded_to_a_block_reads_as_in_python(tmp_path):
    path, expected = tmp_path / "a.mm.gz", make_array((4, 5), "f8", 0)
    sg.write(path, sp.csr_array(expected))
    path.write_bytes(path.read_bytes().ljust(10240, b"\0"))
    with gzip.open(path) as text:
        assert_array_equal(scipy.io.mmread(text, spmatrix=False).toarray(), expected)
    assert_reads_as(path, expected, 0)
