#include <torch/library.h>

#include "add_rows.hpp"

TORCH_LIBRARY(guarded, library) {
  library.def("add_rows_(Tensor(a!) x, Tensor y, bool repair=True) -> ()", add_rows_in_place);
}
