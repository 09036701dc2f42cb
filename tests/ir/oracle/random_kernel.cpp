#include "random_kernel.hpp"

#include <initializer_list>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "support/layouts.hpp"

// No call has two arguments that draw random numbers, since compilers differ on their order.

namespace strideguard::oracle {
namespace {

using Text = std::initializer_list<std::string_view>;

struct Value {
  std::string name;
  int bits = 32;

  std::string type() const { return "i" + std::to_string(bits); }
  std::string typed() const { return type() + " " + name; }
};

Value constant(std::int64_t value, int bits) {
  return {std::to_string(value << (64 - bits) >> (64 - bits)), bits};
}

class Writer {
 public:
  explicit Writer(std::uint64_t seed)
      : random_(seed),
        wildness_(random_.pick({0, 0, 10, 10, 25, 60})),
        element_size_(random_.pick({1, 2, 4, 4, 8})) {}

  std::string kernel() && {
    line({"target datalayout = \"e-i64:64-i128:128-v16:16-v32:32-n16:32:64\""});
    line({"target triple = \"nvptx64-nvidia-cuda\""});
    line({"define ptx_kernel void @random(ptr addrspace(1) %a, ptr addrspace(1) %b, ",
          "i32 %n, i32 %m, i64 %k) {"});
    start("entry");
    read_ids();
    statements(2);
    line({"br label %done"});
    start("done");
    line({"ret void\n}"});
    return std::move(text_);
  }

 private:
  // Text.

  void line(Text parts) {
    for (const std::string_view part : parts) text_ += part;
    text_ += '\n';
  }

  std::string fresh(std::string_view stem) { return std::string(stem) + std::to_string(++names_); }

  void start(const std::string& label) {
    line({label, ":"});
    block_ = label;
  }

  void branch(const Value& condition, std::string_view yes, std::string_view no) {
    line({"br ", condition.typed(), ", label %", yes, ", label %", no});
  }

  Value define(int bits, Text parts) {
    Value value{fresh("%v"), bits};
    text_ += "  " + value.name + " = ";
    line(parts);
    return value;
  }

  Value binary(std::string_view operation, const Value& a, const Value& b) {
    return define(a.bits, {operation, " ", a.typed(), ", ", b.name});
  }

  Value compare(std::string_view predicate, const Value& a, const Value& b) {
    return define(1, {"icmp ", predicate, " ", a.typed(), ", ", b.name});
  }

  Value intrinsic(std::string_view name, const Value& a, const std::string& second) {
    return define(a.bits, {"call ", a.type(), " @llvm.", name, ".", a.type(), "(", a.typed(), ", ",
                           second, ")"});
  }

  // Expressions.

  bool is_wild() { return random_.between(0, 99) < wildness_; }

  int any_width() { return is_wild() ? random_.pick({8, 16, 32, 64}) : random_.pick({32, 32, 64}); }

  Value resized(const Value& value, int bits) {
    if (value.bits == bits) return value;
    const char* operation = value.bits > bits ? "trunc " : random_.pick({"sext ", "zext "});
    return define(bits, {operation, value.typed(), " to i", std::to_string(bits)});
  }

  Value one_of(const std::vector<Value>& values, int bits) {
    return resized(values[random_.between(0, std::ssize(values) - 1)], bits);
  }

  void read_ids() {
    const auto read = [&](std::string_view name, std::string_view axis) {
      return define(32, {"call i32 @llvm.nvvm.read.ptx.sreg.", name, ".", axis, "()"});
    };
    sizes_ = {{"%n"}, {"%n"}, {"%m"}, {"%m"}, {"%k", 64}};
    for (const std::string_view axis : {"x", "y", "z"}) {
      if (axis != "x" && !random_.one_in(4)) continue;
      const Value thread = read("tid", axis);
      const Value block = read("ctaid", axis);
      const Value threads = read("ntid", axis);
      const Value global = binary("add", binary("mul", block, threads), thread);
      indices_.insert(indices_.end(), {thread, block, global});
      steps_.push_back(threads);
      steps_.push_back(binary("mul", read("nctaid", axis), threads));
    }
  }

  Value number(int bits) {
    if (!is_wild()) return constant(random_.pick({1, 1, 2, 2, 3, 4, 5, 7, 8, 16}), bits);
    const auto sign_bit = static_cast<std::int64_t>(std::uint64_t{1} << (bits - 1));
    const std::int64_t small = random_.between(-9, 40);
    return constant(
        random_.pick<std::int64_t>({small, small, -1, 0, 127, 255, ~sign_bit, sign_bit}), bits);
  }

  /// The same for every thread, as a bound or a pitch is.
  Value size(int bits) {
    if (random_.one_in(3)) return number(bits);
    return one_of(random_.one_in(6) ? steps_ : sizes_, bits);
  }

  Value index(int bits) {
    // The newest is the counter of the innermost loop, which would otherwise go unused.
    return random_.one_in(3) ? resized(indices_.back(), bits) : one_of(indices_, bits);
  }

  Value division(const Value& dividend, Value divisor) {
    const int bits = dividend.bits;
    divisor = divisor.name[0] == '%' ? intrinsic("smax", divisor, constant(1, bits).typed())
                                     : constant(random_.between(2, 9), bits);
    if (is_wild()) divisor = constant(-random_.between(2, 5), bits);
    return binary(random_.pick({"sdiv", "udiv", "srem", "urem"}), dividend, divisor);
  }

  Value expression(int bits, int depth) {
    if (depth == 0) return is_wild() ? size(bits) : index(bits);
    const Value a = expression(bits, depth - 1);
    return is_wild() ? wild_step(a, depth) : everyday_step(a, depth);
  }

  Value everyday_step(const Value& a, int depth) {
    const int bits = a.bits;
    switch (random_.between(0, 9)) {
      case 0:
        return binary("add", a, size(bits));
      case 1:
        return binary("mul", a, size(bits));
      case 2:
        return division(a, size(bits));
      case 3: {
        const Value limit = size(bits);
        return intrinsic(random_.pick({"smin", "umin", "smax"}), a, limit.typed());
      }
      case 4: {
        const Value amount = constant(random_.between(1, 3), bits);
        return binary(random_.pick({"shl", "lshr", "ashr", "and", "or", "xor", "sub"}), a, amount);
      }
      case 5:
        return binary("sub", size(bits), a);
      default: {
        const Value row = binary("mul", a, size(bits));
        return binary("add", row,
                      expression(bits, static_cast<int>(random_.between(0, depth - 1))));
      }
    }
  }

  Value wild_step(const Value& a, int depth) {
    const int bits = a.bits;
    const Value b = random_.one_in(2) ? size(bits) : expression(bits, depth - 1);
    switch (random_.between(0, 9)) {
      case 0:
        return division(a, b);
      case 1: {
        const Value amount = random_.one_in(2) ? binary("and", b, constant(7, bits))
                                               : constant(random_.between(0, bits - 1), bits);
        return binary(random_.pick({"shl", "lshr", "ashr"}), a, amount);
      }
      case 2:
        return intrinsic(random_.pick({"smin", "smax", "umin", "umax"}), a, b.typed());
      case 3:
        return intrinsic("abs", binary("sub", a, b), "i1 false");
      case 4:
        return define(bits, {"select ", guard(0).typed(), ", ", a.typed(), ", ", b.typed()});
      case 5:
        return resized(resized(a, random_.pick({8, 16, 32, 64})), bits);
      case 6:
        return binary("add", a, resized(guard(0), bits));
      default:
        return binary(random_.pick({"add", "sub", "mul", "and", "or", "xor"}), a, b);
    }
  }

  Value bound(const Value& value) {
    const Value limit = is_wild() ? expression(value.bits, 1) : size(value.bits);
    if (!random_.one_in(3)) return compare(random_.pick({"slt", "ult"}), value, limit);
    return compare(
        random_.pick({"eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"}), value,
        limit);
  }

  Value guard(int depth) {
    if (depth == 0 || random_.one_in(2)) {
      const int bits = any_width();
      return bound(expression(bits, random_.one_in(3) ? 1 : 0));
    }
    const Value a = guard(depth - 1);
    if (random_.one_in(5)) return binary("xor", a, {"true", 1});
    const Value b = guard(depth - 1);
    switch (random_.between(0, 4)) {
      case 0:
        return define(1, {"select ", a.typed(), ", ", b.typed(), ", i1 false"});
      case 1:
        return define(1, {"select ", a.typed(), ", i1 true, ", b.typed()});
      default:
        return binary(random_.pick({"and", "and", "or"}), a, b);
    }
  }

  // Statements.

  void statements(int depth) {
    if (random_.one_in(6)) leave_if("done");
    do {
      const std::int64_t choice = depth == 0 ? 0 : random_.between(0, 3);
      if (choice == 2) conditional(depth);
      if (choice == 3) loop(depth);
      if (choice < 2) access();
    } while (random_.one_in(3));
  }

  void leave_if(const std::string& target) {
    const std::string stay = fresh("stay");
    branch(guard(1), stay, target);
    start(stay);
  }

  /// What a body defines cannot be used after it. Returns something that it computed.
  Value body(int depth) {
    const std::size_t visible = indices_.size();
    statements(depth);
    Value result = expression(32, 1);
    indices_.resize(visible);
    return result;
  }

  void conditional(int depth) {
    const std::string then = fresh("then");
    const std::string otherwise = fresh("else");
    const std::string join = fresh("join");
    branch(guard(2), then, otherwise);
    const auto arm = [&](const std::string& label, bool has_body) {
      start(label);
      const Value result = has_body ? body(depth - 1) : index(32);
      line({"br label %", join});
      return "[ " + result.name + ", %" + block_ + " ]";
    };
    const std::string first = arm(then, true);
    const std::string second = arm(otherwise, random_.one_in(3));
    start(join);
    const Value merged = define(32, {"phi i32 ", first, ", ", second});
    if (random_.one_in(3)) indices_.push_back(merged);
  }

  struct Count {
    Value first;
    Value step;
    Value limit;
    std::string_view operation = "add";
    std::string_view predicate{};
    std::string_view inverse{};
  };

  Count random_count(int bits) {
    using Test = std::pair<std::string_view, std::string_view>;
    Count count{.first = random_.one_in(2) ? constant(0, bits) : expression(bits, is_wild()),
                .step = random_.one_in(3) ? one_of(steps_, bits) : number(bits),
                .limit = is_wild() ? expression(bits, 1) : size(bits)};
    const bool is_down = random_.one_in(3);
    if (is_down) {
      std::swap(count.first, count.limit);
      count.operation = "sub";
    }
    const Test up =
        random_.pick<Test>({{"slt", "sge"}, {"ult", "uge"}, {"sle", "sgt"}, {"ule", "ugt"}});
    const Test down =
        random_.pick<Test>({{"sgt", "sle"}, {"sge", "slt"}, {"ugt", "ule"}, {"uge", "ult"}});
    Test test = is_down != (is_wild() && random_.one_in(4)) ? down : up;
    if (random_.one_in(6)) {
      test = {"ne", "eq"};
      if (!is_wild()) count.step = constant(1, bits);
    }
    std::tie(count.predicate, count.inverse) = test;
    return count;
  }

  /// Goes to `again` while the count's test holds, in one of the ways to spell that.
  void test(const Count& count, const Value& counter, std::string_view again,
            std::string_view exit) {
    const std::int64_t spelling = random_.between(0, 2);
    if (spelling == 0) return branch(compare(count.inverse, counter, count.limit), exit, again);
    std::string predicate(count.predicate);
    if (spelling == 1 || predicate == "ne") {
      return branch(compare(predicate, counter, count.limit), again, exit);
    }
    predicate[1] = predicate[1] == 'l' ? 'g' : 'l';
    branch(compare(predicate, count.limit, counter), again, exit);
  }

  void loop(int depth) {
    const Count count = random_count(any_width());
    const int bits = count.first.bits;
    const std::string head = fresh("head");
    const std::string latch = fresh("latch");
    const std::string exit = fresh("exit");
    const std::string next = fresh("%next");
    const Value rider_first = index(32);
    const Value rider_step = size(32);

    // Tested at the top; or at the bottom, as optimisers leave it, with or without a test before.
    const bool tests_at_top = random_.one_in(3);
    const bool may_be_skipped = !tests_at_top && !random_.one_in(3);
    if (may_be_skipped) test(count, count.first, head, exit);
    if (!may_be_skipped) line({"br label %", head});
    const std::string before = block_;
    start(head);
    const auto phi = [&](const Value& first, const std::string& later) {
      return define(first.bits, {"phi ", first.type(), " [ ", first.name, ", %", before, " ], [ ",
                                 later, ", %", latch, " ]"});
    };
    const Value counter = phi(count.first, next);
    const Value rider = phi(rider_first, next + ".rider");
    if (tests_at_top) {
      test(count, counter, head + ".body", exit);
      start(head + ".body");
    }
    const std::size_t visible = indices_.size();
    indices_.insert(indices_.end(), {rider, counter});
    if (random_.one_in(4)) leave_if(random_.one_in(2) ? exit : latch);
    body(depth - 1);
    line({"br label %", latch});

    start(latch);
    line({"  ", next, " = ", count.operation, " ", counter.typed(), ", ", count.step.name});
    line({"  ", next, ".rider = ", is_wild() ? random_.pick({"mul ", "xor ", "sub "}) : "add ",
          rider.typed(), ", ", rider_step.name});
    if (tests_at_top) line({"br label %", head});
    if (!tests_at_top) test(count, random_.one_in(4) ? counter : Value{next, bits}, head, exit);
    start(exit);
    // At times the counters' last values are used after the loop.
    if (may_be_skipped || !random_.one_in(3)) indices_.resize(visible);
  }

  std::string address_of(const Value& element) {
    std::string base = random_.pick({"%a", "%b"});
    if (is_wild() && random_.one_in(3)) {
      base = define(64, {"select ", guard(0).typed(), ", ptr addrspace(1) %a, ptr addrspace(1) %b"})
                 .name;
    }
    const auto advance = [&](const Value& by) {
      const int unit = is_wild() && random_.one_in(4) ? 8 : element_size_ * 8;
      base = define(64, {"getelementptr i", std::to_string(unit), ", ptr addrspace(1) ", base, ", ",
                         by.typed()})
                 .name;
    };
    advance(random_.one_in(3) ? element : resized(element, 64));
    if (random_.one_in(5)) advance(random_.one_in(2) ? index(64) : number(64));
    return "ptr addrspace(1) " + base;
  }

  void access() {
    const int bits = any_width();
    const Value element = expression(bits, static_cast<int>(random_.between(0, 3)));
    const std::string address = address_of(element);
    if (random_.one_in(2)) return plain_access(address);
    const Value mask = random_.one_in(2) ? bound(element) : guard(1);
    if (element_size_ == 4 && random_.one_in(2)) return masked_store(address, mask);
    const std::string inside = fresh("inside");
    const std::string after = fresh("after");
    const std::size_t visible = indices_.size();
    branch(mask, inside, after);
    start(inside);
    plain_access(address);
    line({"br label %", after});
    start(after);
    indices_.resize(visible);
  }

  void masked_store(const std::string& address, const Value& mask) {
    line({R"(  call void asm sideeffect "@$2 st.global.b32 [ $1 + 0 ], { $0 };", "r,l,b"(i32 1, )",
          address, ", ", mask.typed(), ")"});
  }

  void plain_access(const std::string& address) {
    const Value one = constant(1, element_size_ * 8);
    const std::string place = address + ", align " + std::to_string(element_size_);
    const std::int64_t choice = random_.between(0, 9);
    if (choice == 0) {
      line({"  store <2 x ", one.type(), "> zeroinitializer, ", address, ", align ",
            std::to_string(element_size_ * random_.between(1, 2))});
    } else if (choice == 1) {
      define(one.bits, {"atomicrmw add ", address, ", ", one.typed(), " monotonic"});
    } else if (choice < 6) {
      line({"  store ", one.typed(), ", ", place});
    } else {
      const Value loaded = define(one.bits, {"load ", one.type(), ", ", place});
      if (choice < 8) line({"  store ", binary("add", loaded, one).typed(), ", ", place});
      if (choice == 9) indices_.push_back(loaded);
    }
  }

  testing::Random random_;
  int wildness_;  ///< The percentage of choices that no sensible kernel would make.
  int element_size_;
  std::string text_;
  std::string block_;
  int names_ = 0;
  std::vector<Value> indices_;  ///< In scope, and not the same for every thread or iteration.
  std::vector<Value> sizes_;
  std::vector<Value> steps_;  ///< The threads in a block and in the grid.
};

}  // namespace

std::string random_kernel(std::uint64_t seed) { return Writer(seed).kernel(); }

}  // namespace strideguard::oracle
