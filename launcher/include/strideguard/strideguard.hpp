#pragma once

// Everything that comes with strideguard::launcher, but for the headers for DLPack and PyTorch.

#include <strideguard/accumulator.hpp>
#include <strideguard/accuracy.hpp>
#include <strideguard/buffer.hpp>
#include <strideguard/copy.hpp>
#include <strideguard/detail/pybind11.hpp>
#include <strideguard/diagnostics.hpp>
#include <strideguard/gpu.hpp>
#include <strideguard/kernel.hpp>
#include <strideguard/launch.hpp>
#include <strideguard/log.hpp>
#include <strideguard/module.hpp>
#include <strideguard/origins.hpp>
#include <strideguard/overlap.hpp>
#include <strideguard/packed.hpp>
#include <strideguard/precision.hpp>
#include <strideguard/promotion.hpp>
#include <strideguard/reduce.hpp>
#include <strideguard/refusal_handler.hpp>
#include <strideguard/stats.hpp>
