import numpy as np
import pytest

from planner import BindingError, MemoryGroup, Region, StorageError, TensorAllocator


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_a_tensor_binds_to_its_own_memory_an_offset_or_an_import():
    tensor = TensorAllocator((2, 3))
    tensor.allocate()
    own = tensor.region
    assert tensor.array.ctypes.data % 64 == 0
    arena = Region.allocate(256)
    tensor.bind(arena, 128)
    assert tensor.array.ctypes.data == arena.address + 128
    assert own.capacity == 0
    given = counting(2, 3)
    tensor.import_memory(given)
    assert np.shares_memory(tensor.array, given)
    assert arena.capacity == 256


def test_sub_tensors_nest_and_follow_their_parent():
    parent = TensorAllocator((4, 6))
    inner = parent.sub_tensor((1, 1), (3, 4)).sub_tensor((1, 2), (2, 2))
    row = parent.sub_tensor((3, 2), (4,))
    for given in (counting(4, 6), -counting(4, 6)):
        parent.import_memory(given)
        assert inner.byte_strides == parent.byte_strides == given.strides
        assert np.array_equal(inner.array, given[2:4, 3:5])
        row.array[...] = 99
        assert given[3].tolist()[2:] == [99] * 4
    arena = Region.allocate(256)
    parent.bind(arena, 64)
    assert inner.array.ctypes.data == arena.address + 64 + 4 * (2 * 6 + 3)


def test_a_tensor_follows_a_repointed_region():
    region, tensor = Region.borrow(counting(4)), TensorAllocator((2,))
    tensor.bind(region, 8)
    region.repoint(10 * counting(4))
    assert tensor.array.tolist() == [20, 30]


@pytest.mark.parametrize(
    ("coordinates", "shape", "problem"),
    [
        ((3, 0), (2, 2), "outside"),
        ((0, -1), (2, 2), "outside"),
        ((0, 0), (-1, 2), "outside"),
        ((4, 0), (2,), "outside"),
        ((0, 0), (1, 2, 2), "rank"),
        ((0,), (2, 2), "rank"),
    ],
)
def test_a_sub_tensor_must_be_inside_its_parent(coordinates, shape, problem):
    with pytest.raises(BindingError, match=problem):
        TensorAllocator((4, 6)).sub_tensor(coordinates, shape)


def test_a_nested_sub_tensor_must_be_inside_its_own_parent():
    with pytest.raises(BindingError, match="outside"):
        TensorAllocator((8,)).sub_tensor((0,), (2,)).sub_tensor((1,), (2,))


def test_a_packed_tensor_is_flat_bytes_without_sub_tensors():
    tensor = TensorAllocator((4, 4), "int4")
    tensor.allocate()
    assert tensor.array.shape == (8,)
    with pytest.raises(BindingError, match="packed"):
        tensor.sub_tensor((0, 0), (1, 1))


def test_access_while_unbound_is_refused():
    parent = TensorAllocator((4,), name="weights")
    part = parent.sub_tensor((1,), (2,))
    parent.allocate()
    parent.free()
    for tensor in (parent, part):
        with pytest.raises(BindingError, match=r"not bound.*weights"), tensor.lock():
            pass
    with pytest.raises(BindingError, match="sub-tensor"):
        part.allocate()


def test_a_lock_on_a_sub_tensor_keeps_the_memory_where_it_is():
    parent = TensorAllocator((4,))
    parent.allocate()
    changes = [parent.free, parent.allocate, lambda: parent.import_memory(counting(4))]
    with pytest.raises(KeyError), parent.sub_tensor((1,), (2,)).lock() as array:
        for change in changes:
            with pytest.raises(BindingError, match="locked"):
                change()
        for change in (parent.region.release, lambda: parent.region.resize(1000)):
            with pytest.raises(StorageError, match="in use"):
                change()
        assert np.shares_memory(array, parent.array)
        raise KeyError
    parent.free()
    assert not parent.is_bound


def test_a_refused_import_leaves_the_binding():
    tensor, given = TensorAllocator((4,), alignment=32), Region.allocate(128)
    tensor.bind(given)
    for memory, problem in [(given.part(16, 16), "misaligned"), (given.part(0, 15), "16 bytes")]:
        with pytest.raises(StorageError, match=problem):
            tensor.import_memory(memory)
    assert tensor.region is given
    with pytest.raises(StorageError, match="misaligned"):
        TensorAllocator((4,)).import_memory(given.part(1, 16))
    with pytest.raises(StorageError, match="raw bytes"):
        TensorAllocator((4,), "string").import_memory(given)


def test_a_managed_tensor_has_one_group_and_no_other_memory():
    tensor = TensorAllocator((4,))
    MemoryGroup().manage(tensor)
    with pytest.raises(BindingError, match="in a group already"):
        MemoryGroup().manage(tensor)
    for change in (tensor.allocate, lambda: tensor.import_memory(counting(4))):
        with pytest.raises(BindingError, match="memory group"):
            change()


def test_allocators_are_equal_on_the_same_buffer_and_owner():
    memory, owner, released = counting(4), object(), []

    def wrapping(memory, owner):
        tensor = TensorAllocator((4,))
        tensor.import_memory(Region.adopt(memory, release=lambda: released.append(1), owner=owner))
        return tensor

    first = wrapping(memory, owner)
    others = [wrapping(memory, owner), wrapping(memory, object()), wrapping(memory.copy(), owner)]
    assert [first == other for other in others] == [True, False, False]
    assert TensorAllocator((4,)) != TensorAllocator((4,))
    first.free()
    assert released == [1]


def test_alignment_holds_when_a_region_is_re_pointed():
    memory = Region.allocate(128).typed("uint8", 128)
    region, tensor = Region.borrow(memory), TensorAllocator((4,), alignment=64)
    tensor.bind(region)
    region.repoint(memory[4:])
    with pytest.raises(StorageError, match="misaligned"), tensor.sub_tensor((1,), (2,)).lock():
        pass
