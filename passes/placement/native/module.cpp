// The Python binding; _native.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "fit.hpp"
#include "table.hpp"

namespace nb = nanobind;
using namespace placement;

namespace {

template <class Row>
using Matrix = nb::ndarray<const std::int64_t, nb::shape<-1, sizeof(Row) / sizeof(std::int64_t)>,
                           nb::c_contig, nb::device::cpu>;
using Output = nb::ndarray<std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

template <class Row>
typename Rows<Row>::Row rows_of(const Matrix<Row>& matrix) {
  const Row* first = reinterpret_cast<const Row*>(matrix.data());
  return {first, first + matrix.shape(0)};
}

Bytes bound_of(Matrix<BufferRow> buffers, Matrix<GapRow> gaps, Matrix<OverlapRow> overlaps) {
  nb::gil_scoped_release release;
  return lower_bound(
      Table{rows_of<BufferRow>(buffers), rows_of<GapRow>(gaps), rows_of<OverlapRow>(overlaps)});
}

nb::tuple place(Matrix<BufferRow> buffers, Matrix<GapRow> gaps, Matrix<OverlapRow> overlaps,
                Output offsets, Bytes capacity, Steps steps, double seconds, std::uint64_t seed,
                nb::callable progress) {
  if (offsets.shape(0) != buffers.shape(0)) throw nb::value_error("one offset for each buffer");
  const Table table{rows_of<BufferRow>(buffers), rows_of<GapRow>(gaps),
                    rows_of<OverlapRow>(overlaps)};
  const auto poll = [&](Bytes height, Bytes bound) {
    nb::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (height != kInfinity) progress(height, bound);
  };
  Solution solution;
  try {
    nb::gil_scoped_release release;
    solution = solve(table, {capacity, std::min(steps, kUnlimited), seconds, seed, poll});
  } catch (const PinConflict& conflict) {
    const nb::object type = nb::module_::import_("passes.placement._native").attr("PinConflict");
    PyErr_SetObject(type.ptr(), nb::make_tuple(conflict.first, conflict.second).ptr());
    throw nb::python_error();
  }
  std::copy(solution.offsets.begin(), solution.offsets.end(), offsets.data());
  return nb::make_tuple(solution.height, solution.bound, solution.steps);
}

}  // namespace

NB_MODULE(_native, module) {
  module.attr("PinConflict") =
      nb::steal(PyErr_NewException("passes.placement._native.PinConflict", nullptr, nullptr));
  module.def("lower_bound", &bound_of);
  module.def("place", &place);
}
