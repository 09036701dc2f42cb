#include <strideguard/dumper.hpp>

// It has only to link.
int main() try {
  strideguard::dump_on_refusal("refused");
  return 0;
} catch (const std::exception&) {
  return 1;
}
