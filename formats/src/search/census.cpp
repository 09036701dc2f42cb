#include "search/census.hpp"

#include "pickle/opcodes.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

class Census {
 public:
  std::size_t tensors() const { return tensors_; }

  void count_in(const Container& archive, int depth) {
    for (std::size_t i = 0; i < archive.members().size() && tensors_ <= limits::tensors; ++i) {
      const Container::Member& member = archive.members()[i];
      if (member.size < least_bytes || member.size > bytes_left_) continue;
      try {
        const bool is_pickle = member.name.ends_with("data.pkl");
        if (!is_pickle &&
            (depth == limits::wrappings || !archive.read_start(i, 4).view.starts_with("PK\3\4"))) {
          continue;
        }
        bytes_left_ -= member.size;
        const Bytes contents = archive.read(i, {});
        is_pickle ? count_in(contents.view) : count_in(*open_zip(contents), depth + 1);
      } catch (const FormatError&) {  // NOLINT(bugprone-empty-catch)
      }
    }
  }

 private:
  /// torch.save writes one persistent id for each tensor, whether or not it shares its storage.
  void count_in(std::string_view program) {
    Instructions instructions(program);
    for (Opcode opcode = instructions.next().opcode; opcode != Opcode::stop;
         opcode = instructions.next().opcode) {
      tensors_ += opcode == Opcode::binpersid ? 1 : 0;
    }
  }

  static constexpr std::size_t least_bytes = 1024;
  std::size_t bytes_left_ = 192 * limits::mib;
  std::size_t tensors_ = 0;
};

}  // namespace

void require_few_tensors(const Container& archive) {
  Census census;
  census.count_in(archive, 1);
  if (census.tensors() <= limits::tensors) return;
  fail("its dumps have more than ", limits::tensors, " tensors in all; unpack it first");
}

}  // namespace strideguard::detail
