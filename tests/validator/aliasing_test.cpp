#include "support/contracts.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

std::vector<Finding> with_notes(const std::vector<Parameter>& parameters,
                                const std::vector<Argument>& arguments) {
  return validate(Contract("kernel", parameters), arguments, Device::host());
}

TEST(Aliasing, AShiftedViewOverlapsAndColumnHalvesDoNot) {
  const View a = paper({6, 8});
  const std::vector<Parameter> contract{in("x").unit_stride(), out("y").unit_stride()};
  EXPECT_THAT(hold(contract, {a.sliced(0, 1, 6), a.sliced(0, 0, 5)}), ElementsAre("aliasing x"));
  EXPECT_THAT(hold(contract, {a.sliced(1, 0, 4), a.sliced(1, 4, 8)}), IsEmpty());
  EXPECT_THAT(hold(contract, {a.sliced(0, 0, 3), a.sliced(0, 3, 6)}), IsEmpty());
  EXPECT_THAT(hold(contract, {a.sliced(0, 3, 3), a}), IsEmpty());
}

TEST(Aliasing, OneSharedByteOfAnotherDtypeIsEnough) {
  const View floats = paper({4});
  const auto bytes_at = [&](int offset) {
    return paper({4}, {1}, Dtype::uint8, floats.address() + offset);
  };
  EXPECT_THAT(hold({out("y"), in("x")}, {floats, bytes_at(15)}), ElementsAre("aliasing x"));
  EXPECT_THAT(hold({out("y"), in("x")}, {floats, bytes_at(16)}), IsEmpty());
  EXPECT_THAT(hold({out("y"), in("x")}, {floats, bytes_at(-3)}), ElementsAre("aliasing x"));
  EXPECT_THAT(hold({out("y"), in("x")}, {floats, bytes_at(-4)}), IsEmpty());
}

TEST(Aliasing, ItMattersOnlyWhereAViewIsWritten) {
  const View a = paper({6});
  EXPECT_THAT(with_notes({in("x"), in("y")}, {a, a.sliced(0, 1, 6)}), IsEmpty());
  EXPECT_FALSE(errors({out("x"), inout("y")}, {a, a.sliced(0, 1, 6)}).at(0).repairable);
  EXPECT_TRUE(errors({out("x"), in("y")}, {a, a.sliced(0, 1, 6)}).at(0).repairable);
}

TEST(Aliasing, MayAliasAllowsTheVeryViewAndNoOther) {
  const View a = paper({1, 6, 6});
  EXPECT_THAT(hold({in("x"), out("y")}, {a, a}), ElementsAre("aliasing x"));
  for (const std::vector<Parameter>& contract :
       {std::vector<Parameter>{in("x").strided().may_alias("y"), out("y")},
        {in("x").strided(), out("y").may_alias("x")}}) {
    EXPECT_THAT(with_notes(contract, {a, a}), IsEmpty());
    EXPECT_THAT(with_notes(contract, {a.as_strided(a.shape(), {7, 6, 1}), a}), IsEmpty());
    EXPECT_THAT(hold(contract, {a.transposed(), a}), ElementsAre("aliasing x"));
    EXPECT_THAT(hold(contract, {a.as_strided(a.shape(), a.strides(), 1), a}),
                ElementsAre("aliasing x"));
  }
}

TEST(Aliasing, UnderAnInferredContractTheSameViewIsANote) {
  Parameter y = inout("y");
  y.inferred = true;
  const View a = paper({6});
  const std::vector<Finding> findings = with_notes({in("x"), y}, {a, a});
  EXPECT_THAT(summary(findings), ElementsAre("aliasing y"));
  EXPECT_EQ(findings.at(0).severity, Severity::note);
  EXPECT_THAT(hold({in("x"), y}, {a.sliced(0, 1, 6), a.sliced(0, 0, 5)}),
              ElementsAre("aliasing x"));
}

TEST(SelfOverlap, IsAnErrorOnlyIfWritten) {
  for (const View& view : {paper({4, 8}, {0, 1}), paper({13, 4}, {1, 1})}) {
    EXPECT_THAT(hold({out("x").strided()}, {view}), ElementsAre("self_overlap x"));
    EXPECT_THAT(hold({in("x").strided()}, {view}), IsEmpty());
    EXPECT_THAT(summary(with_notes({in("x").strided()}, {view})), ElementsAre("self_overlap x"));
    EXPECT_THAT(summary(with_notes({in("x")}, {view})), ElementsAre("layout x")) << "said once";
  }
  EXPECT_THAT(hold({out("x").strided()}, {paper({3, 2}, {2, 3})}), IsEmpty());
}

}  // namespace
}  // namespace strideguard::testing
