#include "precision/sums/arithmetic.hpp"

#include <algorithm>
#include <set>

#include <strideguard/detail/text.hpp>
#include <strideguard/promotion.hpp>

#include "reduce/problem.hpp"

namespace strideguard::detail {
namespace {

/// Ampere's tensor cores keep this many fraction bits, and those of Hopper and Blackwell one more.
constexpr int tensor_core_bits = 24;
/// cuBLAS and CUTLASS move a float8 sum to float32 after this many terms.
constexpr std::int64_t promoted_chain = 128;

bool are_float8(const SumInputs& inputs) {
  return std::ranges::all_of(inputs.views(), [](const View& view) {
    return view.element_size() == 1 && !info(view.dtype()).is_integral();
  });
}

bool has_float32(const SumInputs& inputs) {
  return inputs.shape().dtype == Dtype::float32 &&
         std::ranges::any_of(inputs.views(),
                             [](const View& view) { return view.element_size() > 1; });
}

/// What was stated, checked, with the accumulator filled in and the products left out.
Summation completed(const SumInputs& inputs, const Summation& stated) {
  Summation summation{require_reducible(
      stated.accumulator.value_or(*promote_types(inputs.shape().dtype, Dtype::float32)))};
  if (stated.depth && *stated.depth < 0) {
    throw InvalidArgument(concat("a sum cannot have a depth of ", *stated.depth));
  }
  if (stated.depth) {
    summation.depth = std::max<std::int64_t>(*stated.depth, ceil_log2(inputs.shape().terms));
  }
  if (stated.partials) summation.partials = require_reducible(*stated.partials);
  if (stated.products) require_reducible(stated.products->dtype);
  return summation;
}

/// Kernels move a float8 sum to float32 after a tile or a few, or else only at the end of their
/// share of a split sum.
void add_float8_chains(std::vector<Arithmetic>& all, std::int64_t terms) {
  constexpr std::int64_t max_splits = 16;
  const Summation summation = all.front().summation;
  std::set<std::int64_t> chains;
  for (std::int64_t chain = terms_per_chunk; chain < terms; chain *= 2) chains.insert(chain);
  for (std::int64_t splits = 1; splits <= max_splits && terms > 0; ++splits) {
    chains.insert(round_up(ceil_div(terms, splits), promoted_chain));
  }
  for (const std::int64_t chain : chains) {
    if (summation.depth && std::min(chain, terms) > *summation.depth) break;
    all.push_back({summation, {.kind = TermRule::Kind::float8_chains, .chain = chain}});
  }
  // Other chips and other splits give other bits, but errors of about the same size.
  const std::int64_t longest = std::min(terms, summation.depth.value_or(promoted_chain));
  const TermRule hopper{.kind = TermRule::Kind::float8_chains,
                        .chain = round_up(std::max<std::int64_t>(longest, 1), terms_per_chunk)};
  all.push_back({summation, {}, Truncation{float8_sum_bits, longest}, hopper});
}

}  // namespace

bool Arithmetic::has_long_chains() const { return rule.chain > promoted_chain; }

std::vector<Arithmetic> right_arithmetics(const SumInputs& inputs, const Summation& stated) {
  const Summation summation = completed(inputs, stated);
  const std::int64_t terms = inputs.shape().terms;
  const bool adds_float32 = summation.accumulator == Dtype::float32;
  const bool is_unstated = !stated.products && !stated.accumulator;
  const bool may_be_tf32 = has_float32(inputs) && inputs.is_dot() && adds_float32 &&
                           (stated.products == tf32 || (is_unstated && inputs.is_matmul()));
  // Tensor cores have no instruction for whole float32 factors.
  const bool are_narrow = !has_float32(inputs) && inputs.shape().dtype != Dtype::float64;
  const bool may_truncate =
      may_be_tf32 || (inputs.is_matmul() && adds_float32 && are_narrow && !inputs.are_integers());

  std::vector<Arithmetic> all{{summation}};
  if (may_truncate) all.front().truncation = {tensor_core_bits, terms};
  if (may_truncate && are_float8(inputs)) add_float8_chains(all, terms);
  if (may_be_tf32) {
    using enum TermRule::Kind;
    for (const TermRule::Kind kind : {tf32_truncated, tf32_nearest_even, tf32_nearest_away}) {
      all.push_back({summation, {kind}, all.front().truncation});
      all.back().summation.products = tf32;
    }
  }

  const bool may_store_products = is_unstated && !inputs.is_stated_as_matmul();
  const Dtype products = stated.products      ? stated.products->dtype
                         : may_store_products ? inputs.shape().dtype
                                              : *summation.accumulator;
  if (inputs.is_dot() && promote_types(products, *summation.accumulator) != products) {
    all.push_back({summation, {TermRule::Kind::rounded_products, info(products).format}});
    all.back().summation.products = products;
  }
  return all;
}

std::vector<Coarser> coarser_summations(const SumInputs& inputs, const Summation& stated) {
  const Dtype accumulator = *completed(inputs, stated).accumulator;
  const Dtype own = inputs.shape().dtype;
  std::vector<Coarser> all;
  const auto add = [&](auto Summation::* field, auto value, std::string cause) {
    all.push_back({stated, std::move(cause)});
    all.back().summation.*field = value;
  };
  if (has_float32(inputs) && inputs.is_dot() && stated.products != tf32) {
    add(&Summation::products, tf32,
        "The factors were cut to TF32, as Triton's tl.dot does by default. If that is meant, set "
        "`products` to tf32.");
  }
  if (inputs.is_dot() && !stated.products && info(own).size < info(accumulator).size) {
    add(&Summation::products, Products(own),
        concat("A kernel that rounds its products to ", own,
               " could be this far off: see the `products` option."));
  }

  const bool are_halves = info(own).size == 2;
  for (const Dtype dtype : {Dtype::float32, Dtype::float16, Dtype::bfloat16}) {
    if (dtype == Dtype::float16 && own != dtype) continue;
    // The size of the errors does not tell many roundings to float16 from few to bfloat16.
    const std::string name =
        concat(dtype, dtype == Dtype::bfloat16 && !are_halves ? " or float16" : "");
    if (info(dtype).size >= info(accumulator).size) continue;
    const bool is_cublas_likely = inputs.is_matmul() && dtype == own && are_halves;
    const std::string cublas = concat(
        " cuBLAS does so for some shapes, unless PyTorch's torch.backends.cuda.matmul.allow_",
        own == Dtype::bfloat16 ? "bf16" : "fp16", "_reduced_precision_reduction is False.");
    if (inputs.shape().terms > terms_per_chunk) {
      add(&Summation::partials, dtype,
          concat("A kernel that keeps partial sums in ", name,
                 ", as a split-K or an accumulator of that dtype does, could be this far off: see "
                 "the `partials` option.",
                 is_cublas_likely ? cublas : ""));
    }
    add(&Summation::accumulator, dtype,
        concat("A kernel that rounds its sums to ", name,
               " could be this far off: see the `accumulator` option."));
  }
  if (are_float8(inputs) && !stated.depth && inputs.shape().terms > promoted_chain) {
    add(&Summation::depth, inputs.shape().terms,
        "A kernel that keeps long sums in float8 tensor cores could be this far off. Move them to "
        "float32 every 128 terms, or give their length as `depth`.");
  }
  return all;
}

std::string caveat_for(const Arithmetic& arithmetic, const Summation& stated) {
  if (arithmetic.rule.is_tf32() && stated.products != tf32) {
    return "The kernel cuts its float32 factors to TF32. Set `products` to tf32 if that is meant, "
           "or to float32 to forbid it.";
  }
  if (arithmetic.has_long_chains() && !stated.depth) {
    return concat("The kernel adds up to ", arithmetic.rule.chain,
                  " terms in float8 tensor cores, which keep 14 bits. Set `depth` to that if it is "
                  "meant, or to 128 to forbid it.");
  }
  return "";
}

}  // namespace strideguard::detail
