#include "passed_launches.hpp"

#include <cstring>

#include <strideguard/detail/process_state.hpp>
#include <strideguard/overlap.hpp>

#include "decision_cache.hpp"

namespace strideguard::detail {
namespace {

/// What a verdict may depend on, in the calls of one function under one contract.
struct Recipe {
  /// A raw argument, by its place in the bytes that the kernel gets.
  struct Raw {
    ir::Field place;
    int bytes;
    bool is_pointer;
  };

  std::vector<std::uint64_t> relevant_bits{};  ///< For each of the call's own arguments.
  std::vector<Raw> raw{};
  std::uint64_t held_bits = 0;  ///< Of the address of any held tensor.
  std::uint64_t serial = next_serial();
};

struct Passed {
  Cache<const Recipe, max_decisions> recipes;
  Cache<const std::vector<Decision::Integer>, max_decisions> launches;
};

constinit ProcessState<Passed> passed;

std::shared_ptr<const Recipe> make_recipe(const ir::Summary& summary,
                                          std::span<const std::size_t> raw, const Call& call) {
  auto recipe = std::make_shared<Recipe>();
  recipe->relevant_bits.resize(call.size());
  for (std::size_t i = 0; i < std::min(call.size(), summary.arity()); ++i)
    recipe->relevant_bits[i] = ir::relevant_bits_of(summary.parameters[i]);
  for (const std::size_t i : raw) {
    const ir::Formal& formal = summary.parameters[i];
    const bool is_pointer = formal.kind == ir::Formal::Kind::pointer;
    if (is_pointer) recipe->held_bits |= ir::relevant_bits_of(formal);
    if (is_pointer || formal.matters)
      recipe->raw.push_back({formal.field.value_or(ir::Field{i, 0}), formal.bits / 8, is_pointer});
  }
  return recipe;
}

/// Adds each held tensor, and its distance from any other tensor whose range it meets.
void add_held(Key& key, const Recipe& recipe, const Call& call, std::span<const View* const> held) {
  key.add(held.size());
  for (std::size_t i = 0; i < held.size(); ++i) {
    const View& view = *held[i];
    add_tensor(key, view, recipe.held_bits | (view.element_size() - 1));
    const auto add_distance = [&](std::size_t number, const View* other) {
      if (other != nullptr && (ranges_meet(view, *other) || view.data() == other->data()))
        key.add(number, other->address() - view.address());
    };
    for (std::size_t j = 0; j < call.size(); ++j) add_distance(j, call.arguments[j].view);
    for (std::size_t j = 0; j < i; ++j) add_distance(call.size() + j, held[j]);
  }
}

void add_raw(Key& key, const Recipe& recipe, const Call& call, Values values) {
  std::size_t count = 0;
  while (values.held != nullptr && values.held[count] != nullptr) ++count;
  const std::span held(values.held, count);
  for (const auto& [place, bytes, is_pointer] : recipe.raw) {
    const char* address =
        static_cast<const char*>(values.by_parameter[place.position]) + place.offset;
    std::uint64_t word = 0;
    // With a size that it knows, the compiler makes one load of the copy.
    bytes == 8   ? std::memcpy(&word, address, 8)
    : bytes == 4 ? std::memcpy(&word, address, 4)
                 : std::memcpy(&word, address, bytes);
    if (is_pointer && word != 0)
      word = 1 + (std::ranges::find(held, word, &View::address) - held.begin());
    key.add(word);
  }
  add_held(key, recipe, call, held);
}

void add_call(Key& key, const Recipe& recipe, const Call& call, const LaunchConfig& config,
              Values values) {
  const Extents cluster = config.cluster.value_or(Extents{});
  key.add(recipe.serial, config.grid.x, config.grid.y, config.grid.z, config.block.x,
          config.block.y, config.block.z, config.shared_bytes.value,
          config.cluster.has_value() | config.cooperative << 1);
  if (config.cluster) key.add(cluster.x, cluster.y, cluster.z);
  if (!recipe.raw.empty() || values.held != nullptr) add_raw(key, recipe, call, values);
  add_arguments(key, call, recipe.relevant_bits);
}

/// The code's serial number differs between devices.
struct RecipeKey {
  RecipeKey(const Function& function, const Call& call, Device device)
      : words{function.backend->code_serial(function, device), call.fast_check->serial,
              function.backend->packing() != nullptr} {}

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words.data()), sizeof(words)};
  }

  std::array<std::uint64_t, 3> words;
};

}  // namespace

[[gnu::flatten]] bool has_passed(const Function& function, const Call& call,
                                 const LaunchConfig& config, Values values, Device device) {
  const RecipeKey of_recipe(function, call, device);
  const auto known = passed.locked();
  const Recipe* recipe = known->recipes.peek(of_recipe.bytes());
  if (recipe == nullptr) return false;
  Key key;
  add_call(key, *recipe, call, config, values);
  const std::vector<Decision::Integer>* integers = known->launches.peek(key.bytes());
  if (integers == nullptr) return false;
  store_integers(*integers, values);
  return true;
}

void remember_passed(const Function& function, const Call& call, const LaunchConfig& config,
                     Values values, Device device, const ir::Summary& summary,
                     std::span<const std::size_t> raw, const Decision& decision) {
  const RecipeKey of_recipe(function, call, device);
  const auto known = passed.locked();
  const Recipe* recipe = known->recipes.peek(of_recipe.bytes());
  if (recipe == nullptr)
    recipe = known->recipes.keep(of_recipe.bytes(), make_recipe(summary, raw, call)).get();
  Key key;
  add_call(key, *recipe, call, config, values);
  known->launches.keep(key.bytes(),
                       std::make_shared<const std::vector<Decision::Integer>>(decision.integers));
}

}  // namespace strideguard::detail
