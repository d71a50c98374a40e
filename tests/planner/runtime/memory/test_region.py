import array
import ctypes
import gc

import numpy as np
import pytest

from planner import LimitError, Region, Statistics, Storage, StorageError


def test_allocation_is_aligned_to_64_unless_told_otherwise():
    assert all(Region.allocate(size).address % 64 == 0 for size in range(1, 200))
    assert Region.allocate(3, alignment=4096).address % 4096 == 0
    with pytest.raises(StorageError, match="power of two"):
        Region.allocate(3, alignment=24)


@pytest.mark.parametrize(
    ("count", "dtype", "nbytes"), [(5, "float32", 20), ((2, 3), "int64", 48), (1024, "int4", 512)]
)
def test_typed_allocation_multiplies_count_and_size(count, dtype, nbytes):
    assert Region.allocate(count, dtype).nbytes == nbytes


@pytest.mark.parametrize("count", [2**62, np.int64(2**61), (np.int64(2**32),) * 2, (0, 2**62)])
def test_a_size_that_overflows_is_refused(count):
    with pytest.raises(LimitError):
        Region.allocate(count, "float64")
    with pytest.raises(LimitError):
        Region.allocate(8).typed("float64", count)


@pytest.mark.parametrize("count", [-1, 1.5, (2, -2), "four"])
def test_a_count_must_be_a_whole_number(count):
    with pytest.raises(StorageError):
        Region.allocate(count)


def test_typed_arrays_share_the_bytes():
    region = Region.allocate(6, "int16")
    region.typed("int16", 6)[...] = range(6)
    assert region.typed("int16", (2, 2), 2, (4, 2)).tolist() == [[1, 2], [3, 4]]
    assert region.typed("int16", 3, 10, (-4,)).tolist() == [5, 3, 1]
    assert region.typed("int16", (0, 9), 12).shape == (0, 9)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (("float32", 5), "outside"),
        (("float32", 1, -4), "outside"),
        (("float32", 2, 0, (-4,)), "outside"),
        (("float32", 1, 2), "misaligned"),
        (("float32", 2, 0, (6,)), "misaligned"),
        (("float32", 2, 0, (4, 4)), "one for each"),
        (("object", 2), "never live in raw bytes"),
        (("string", 2), "never live in raw bytes"),
    ],
)
def test_typed_refuses(arguments, problem):
    with pytest.raises(StorageError, match=problem):
        Region.allocate(16).typed(*arguments)


def test_strings_and_objects_are_constructed_and_never_seen_as_bytes():
    assert Region.allocate(2, "string").typed("string", 2).tolist() == ["", ""]
    objects = Region.allocate(2, "object")
    assert objects.typed("object", 2).tolist() == [None, None]
    for raw in (lambda: objects.typed("int64", 2), lambda: objects.write(bytes(8))):
        with pytest.raises(StorageError, match="raw bytes"):
            raw()


def test_statistics_follow_allocation_growth_release_and_collection():
    statistics = Statistics()
    first, second = (Region.allocate(size, statistics=statistics) for size in (100, 50))
    first.release()
    first.release()
    second.resize(70)
    assert (statistics.bytes_in_use, statistics.peak_bytes, statistics.allocations) == (70, 150, 3)
    del second
    assert statistics.bytes_in_use == 0


def test_owned_storage_grows_and_keeps_its_capacity():
    region = Region.allocate(4)
    region.write(b"abcd")
    region.resize(1000)
    assert bytes(region.typed("uint8", 4)) == b"abcd"
    address = region.address
    region.resize(2)
    assert (region.nbytes, region.capacity, region.address) == (2, 1000, address)
    assert address % 64 == 0
    with pytest.raises(StorageError, match="outside"):
        region.write(b"abc")


@pytest.mark.parametrize("kind", [Storage.BORROWED, Storage.PLANNED])
def test_other_storage_resizes_only_within_its_capacity(kind):
    region = Region.borrow(bytearray(8)) if kind == "borrowed" else Region.allocate(64).part(8, 8)
    assert region.kind is kind
    region.resize(2)
    region.resize(8)
    with pytest.raises(StorageError, match="at most 8 bytes"):
        region.resize(9)


def test_a_part_ends_when_its_whole_moves():
    whole = Region.allocate(64)
    part = whole.part(8, 16).part(4, 4)
    part.write(b"abcd")
    assert bytes(whole.typed("uint8", 4, 12)) == b"abcd"
    whole.resize(1 << 20)
    with pytest.raises(StorageError, match="gone"):
        part.typed("uint8", 4)


@pytest.mark.parametrize("value", [np.arange(3.0), 7, 2.5, True, (1, 2, 3), "héllo"])
def test_a_constant_keeps_its_value_and_refuses_changes(value):
    region = Region.constant(value)
    assert type(region.value) is type(value)
    assert np.array_equal(region.value, value)
    assert not region.typed("uint8", region.nbytes).flags.writeable
    for change in (region.write, region.repoint):
        with pytest.raises(StorageError, match="constant"):
            change(b"a")
    with pytest.raises(StorageError, match="constant"):
        region.resize(0)


def test_only_borrowed_storage_is_repointed():
    other = array.array("i", [5, 6])
    region = Region.borrow(bytearray(4))
    region.repoint(other)
    region.typed("int32", 2)[0] = 9
    assert other.tolist() == [9, 6]
    with pytest.raises(StorageError, match="Only borrowed"):
        Region.allocate(8).repoint(other)


@pytest.mark.parametrize("buffer", [np.zeros(8)[::2], [1, 2], None, 5])
def test_borrowing_never_copies(buffer):
    with pytest.raises(StorageError):
        Region.borrow(buffer)


def test_mutable_storage_is_equal_by_memory_and_constants_by_value():
    memory = bytearray(8)
    assert Region.borrow(memory) == Region.borrow(memoryview(memory))
    assert Region.borrow(memory) != Region.borrow(bytearray(8))
    assert Region.constant((1, 2)) == Region.constant((1, 2))
    assert Region.constant((1, 2)) != Region.constant((1, 3))
    assert Region.constant("a") != Region.constant(np.array([97], np.uint8))
    assert Region.constant(memory) != Region.borrow(memory)


def test_adopted_storage_is_equal_by_buffer_and_owner():
    memory, owner = (ctypes.c_uint8 * 8)(), object()

    def adopted(owner):
        return Region.adopt(ctypes.addressof(memory), 8, release=lambda: None, owner=owner)

    assert adopted(owner) == adopted(owner)
    assert adopted(owner) != adopted(object())


def test_adopted_storage_is_released_exactly_once():
    calls = []
    with Region.adopt(bytearray(8), release=lambda: calls.append(1)) as region:
        assert calls == []
    region.release()
    with pytest.raises(StorageError, match="gone"):
        region.typed("uint8", 1)
    del region
    gc.collect()
    assert calls == [1]


def test_forgotten_adopted_storage_is_released_after_its_last_array():
    calls = []
    view = Region.adopt(bytearray(8), release=lambda: calls.append(1)).typed("int32", 2)[1:]
    gc.collect()
    assert calls == []
    del view
    assert calls == [1]


@pytest.mark.parametrize("arguments", [(None, 8), (0, 8), (4096,), (bytearray(4), 8)])
def test_a_refused_adoption_releases_the_buffer(arguments):
    calls = []
    with pytest.raises(StorageError):
        Region.adopt(*arguments, release=lambda: calls.append(1))
    assert calls == [1]


@pytest.mark.parametrize(("address", "nbytes"), [(4096, "8"), (1 << 70, 8)])
def test_an_impossible_address_or_size_is_not_adopted(address, nbytes):
    with pytest.raises(StorageError, match="can't adopt"):
        Region.adopt(address, nbytes, release=lambda: None)
