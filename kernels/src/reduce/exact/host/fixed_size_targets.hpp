#pragma once

// Keeps Highway to the instruction sets whose vectors have a fixed size, since a running sum is a
// struct of vectors. On Arm, that means NEON and not SVE. It goes before Highway's own headers.

#ifdef __aarch64__
#define HWY_COMPILE_ONLY_STATIC
#define HWY_BASELINE_TARGETS (HWY_NEON | HWY_SCALAR)
#endif

#include "common/instruction_sets.hpp"

// For its own dispatch, Highway gives NEON code a target attribute. The constructor of a struct of
// vectors lacks that attribute, and GCC then refuses to compile it.
#ifdef __aarch64__
#undef HWY_HAVE_RUNTIME_DISPATCH
#define HWY_HAVE_RUNTIME_DISPATCH 0
#endif
