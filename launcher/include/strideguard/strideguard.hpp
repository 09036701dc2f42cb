#pragma once

// Everything that comes with strideguard::launcher.

#include <strideguard/buffer.hpp>
#include <strideguard/copy.hpp>
#include <strideguard/gpu.hpp>
#include <strideguard/kernel.hpp>
#include <strideguard/launch.hpp>
#include <strideguard/log.hpp>
#include <strideguard/overlap.hpp>
#include <strideguard/reduce.hpp>
#include <strideguard/stats.hpp>
