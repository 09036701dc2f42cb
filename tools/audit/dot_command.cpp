#include <charconv>

#include "command_line.hpp"
#include "dot.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;

constexpr const char* dot_description =
    "Computes sum(x*y) by each method, with its error bound. With --against, says whether\n"
    "rounding explains someone else's result, which may be a matmul's or a Linear layer's.";

constexpr const char* dot_footer =
    "Exit status: 0 computed, or rounding only; 1 not explained by rounding, or inconclusive;\n"
    "2 unreadable input or wrong usage.\n\n"
    "Examples:\n"
    "  stride-audit dot x.npy y.npy\n"
    "  stride-audit dot run.pt:x run.pt:y --axis 1 --against run.pt:out\n"
    "  stride-audit dot x.npy y.npy --against out.npy --accumulator float32 --depth 24\n"
    "  stride-audit dot run.pt:x run.pt:weight --linear --bias run.pt:bias --against run.pt:out";

std::optional<Dtype> parse_float_dtype(const CLI::Option& option) {
  if (option.empty()) return std::nullopt;
  const std::string& name = option.results().front();
  const std::optional<Dtype> dtype = parse_dtype(name);
  if (dtype && detail::reducible_dtypes.contains(*dtype)) return dtype;
  throw InvalidArgument(concat(option.get_name(), " is float16, bfloat16, float32 or float64, not ",
                               detail::excerpt(name)));
}

/// CLI11 would read "" as 0, and "010" as 8.
std::vector<std::int64_t> parse_integers(const CLI::Option& option) {
  std::vector<std::int64_t> numbers;
  for (const std::string& text : option.results()) {
    const char* const end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data(), end, numbers.emplace_back());
    if (error == std::errc() && rest == end) continue;
    throw InvalidArgument(
        concat(option.get_name(), " takes a whole number, not ", detail::excerpt(text)));
  }
  return numbers;
}

}  // namespace

int dot_command(std::span<char*> arguments) {
  DotOptions options;
  bool as_json = false;
  CLI::App app(dot_description, "stride-audit dot");
  app.add_option("X", options.x, "A tensor; the name can be left out if its file has just one")
      ->type_name("FILE[:NAME]")
      ->required();
  app.add_option("Y", options.y, "The other; the two broadcast as in NumPy")
      ->type_name("FILE[:NAME]")
      ->required();
  CLI::Option* axes = app.add_option("--axis")
                          ->description("Sum along this axis, and not over all; may be repeated")
                          ->type_name("N")
                          ->take_all();
  CLI::Option* against =
      app.add_option("--against", options.against, "A result to judge")->type_name("FILE[:NAME]");
  const auto about_result = [&](const char* name, const char* type, const char* help) {
    return app.add_option(name)->description(help)->type_name(type)->needs(against);
  };
  const auto* accumulator = about_result("--accumulator", "DTYPE", "What its sums were rounded to");
  const auto* products =
      about_result("--products", "DTYPE", "What its products were rounded to, or tf32");
  const auto* partials =
      about_result("--partials", "DTYPE", "What a split sum stored its parts as");
  const auto* depth = about_result("--depth", "N", "The most additions from a term to its sum");
  CLI::Option* matmul = app.add_flag("--matmul")->description("The result is X @ Y");
  CLI::Option* linear =
      app.add_flag("--linear")->description("The result is X @ Y.T, as in a Linear layer");
  const auto add_operand = [&](const char* name, std::optional<std::string>& to, const char* help) {
    return app.add_option(name, to, help)->type_name("FILE[:NAME]");
  };
  for (CLI::Option* option :
       {matmul->excludes(linear), linear,
        add_operand("--bias", options.bias, "What was added to a matrix product"),
        add_operand("--scale-x", options.scale_x, "The scale of X, or of each of its rows"),
        add_operand("--scale-y", options.scale_y, "The scale of Y, or of each output column")}) {
    option->needs(against)->excludes(axes);
  }
  app.add_flag("--json", as_json, "Print one JSON object, with every sum");
  app.footer(dot_footer);
  if (const std::optional<int> status = parse(app, arguments)) return *status;
  options.axes = parse_integers(*axes);
  options.summation.accumulator = parse_float_dtype(*accumulator);
  options.summation.partials = parse_float_dtype(*partials);
  if (!products->empty()) options.summation.products = parse_products(products->results().front());
  if (!matmul->empty()) options.product = Product::matmul;
  if (!linear->empty()) options.product = Product::linear;
  if (!depth->empty()) options.summation.depth = parse_integers(*depth).front();

  const DotReport report = compute_dot(options);
  as_json ? write_json(std::cout, report) : write_text(std::cout, report);
  const bool is_explained =
      !report.comparison || report.comparison->explanation() == Explanation::rounding_only;
  return once_written(is_explained ? clean : error_findings);
}

}  // namespace strideguard::audit
