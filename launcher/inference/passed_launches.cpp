#include "passed_launches.hpp"

#include <cstring>

#include <strideguard/detail/process_state.hpp>
#include <strideguard/overlap.hpp>

#include "decision_cache.hpp"

namespace strideguard::detail {
namespace {

/// What a verdict may depend on, in the calls of one function under one contract.
struct Recipe {
  /// A raw integer, by its place in the bytes that the kernel gets.
  struct Integer {
    ir::Field place;
    int bytes;
  };

  std::vector<std::uint64_t> relevant_bits{};  ///< For each of the call's own arguments.
  // The raw arguments lie apart by kind, so that reading them takes few branches.
  std::vector<ir::Field> pointers{};
  std::vector<ir::Field> words{};  ///< The integers of 4 bytes, and both halves of those of 8.
  std::vector<Integer> narrow{};
  bool has_raw = false;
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
    const ir::Field place = formal.field.value_or(ir::Field{i, 0});
    if (formal.kind == ir::Formal::Kind::pointer) {
      recipe->held_bits |= ir::relevant_bits_of(formal);
      recipe->pointers.push_back(place);
    } else if (formal.matters && formal.bits % 32 == 0) {
      for (int offset = 0; offset < formal.bits / 8; offset += 4)
        recipe->words.push_back({place.position, place.offset + offset});
    } else if (formal.matters) {
      recipe->narrow.push_back({place, formal.bits / 8});
    }
    recipe->has_raw = true;
  }
  return recipe;
}

/// Adds the distance between each held tensor and any other tensor whose range it meets.
[[gnu::noinline]] void add_distances(Key& key, const Call& call,
                                     std::span<const View* const> held) {
  for (std::size_t i = 0; i < held.size(); ++i) {
    const View& view = *held[i];
    const auto add_distance = [&](std::size_t number, const View* other) {
      if (other != nullptr && (ranges_meet(view, *other) || view.data() == other->data()))
        key.add(i, number, other->address() - view.address());
    };
    for (std::size_t j = 0; j < call.size(); ++j) add_distance(j, call.arguments[j].view);
    for (std::size_t j = 0; j < i; ++j) add_distance(call.size() + j, held[j]);
  }
  key.add(-1);  // It marks their end.
}

void add_raw(Key& key, const Recipe& recipe, const Call& call, Values values) {
  const auto word_at = [&](const ir::Field& place, std::size_t bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, static_cast<const char*>(values.by_parameter[place.position]) + place.offset,
                bytes);
    return word;
  };
  for (const ir::Field& place : recipe.words) key.add(word_at(place, 4));
  for (const auto& [place, bytes] : recipe.narrow) key.add(word_at(place, bytes));
  std::size_t count = 0;
  for (; values.held != nullptr && values.held[count] != nullptr; ++count) {
    const View& view = *values.held[count];
    add_tensor(key, view, recipe.held_bits | (view.element_size() - 1));
  }
  const std::span held(values.held, count);
  key.add(count);
  for (const ir::Field& place : recipe.pointers) {
    const std::uint64_t word = word_at(place, sizeof(void*));
    key.add(word == 0 ? 0 : 1 + (std::ranges::find(held, word, &View::address) - held.begin()));
  }
  add_distances(key, call, held);
}

void add_call(Key& key, const Recipe& recipe, const Call& call, const LaunchConfig& config,
              Values values) {
  const Extents cluster = config.cluster.value_or(Extents{});
  key.add(recipe.serial, config.grid.x, config.grid.y, config.grid.z, config.block.x,
          config.block.y, config.block.z, config.shared_bytes.value,
          config.cluster.has_value() | config.cooperative << 1);
  if (config.cluster) key.add(cluster.x, cluster.y, cluster.z);
  if (recipe.has_raw || values.held != nullptr) add_raw(key, recipe, call, values);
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
