#include <torch/library.h>

#include "operator.hpp"

TORCH_LIBRARY(guarded, library) {
  library.def("add_rows_(Tensor(a!) x, Tensor y, bool? repair=None) -> ()");
}

TORCH_LIBRARY_IMPL(guarded, CompositeExplicitAutograd, library) {
  library.impl("add_rows_", add_rows_in_place);
}
