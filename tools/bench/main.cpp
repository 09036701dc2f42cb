#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <span>

#include <strideguard/gpu.hpp>

#include "timing.hpp"

namespace {

namespace bench = strideguard::bench;

struct Table {
  std::string_view name;
  void (*print)();
  bool needs_gpu;
};

#ifdef STRIDEGUARD_HAS_CUDA
constexpr auto copies = bench::bench_copies;
constexpr auto reductions = bench::bench_reductions;
#else
constexpr std::nullptr_t copies = nullptr;
constexpr std::nullptr_t reductions = nullptr;
#endif

constexpr std::array tables{Table{"copies", copies, true}, Table{"reductions", reductions, true},
                            Table{"host", bench::bench_host_reductions, false},
                            Table{"launch", bench::bench_launch, false},
                            Table{"accuracy", bench::bench_accuracy, false}};

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string_view> wanted(argv + 1, argv + argc);
  if (wanted.size() >= 2 && wanted[0] == "--record") {
    bench::record_file.exceptions(std::ios::failbit | std::ios::badbit);
    bench::record_file.open(argv[2], std::ios::app);
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  }
  for (const std::string_view name : wanted) {
    if (std::ranges::count(tables, name, &Table::name) > 0) continue;
    std::fputs(
        "usage: strideguard-bench [--record FILE] [copies] [reductions] [host] "
        "[launch] [accuracy]\n",
        stderr);
    return 2;
  }
  for (const Table& table : tables) {
    if (!wanted.empty() && std::ranges::count(wanted, table.name) == 0) continue;
    if (table.needs_gpu && !strideguard::has_gpu()) {
      std::printf("No GPU can be used: skipped the %s.\n", std::string(table.name).c_str());
    } else {
      table.print();
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
