#pragma once

#include <cstddef>
#include <span>

#include <strideguard/view.hpp>

#include "support/layouts.hpp"
#include "walk.hpp"

namespace strideguard::oracle {

/// A few hundred threads at most, with scalars that are often related to one another and to the
/// grid. Some pointers are misaligned or null.
WalkedLaunch random_launch(testing::Random& random, std::span<const ParameterKind> parameters);

/// A view at that pointer which holds what the walk touched, or nearly, or by chance does not.
View random_view_near(testing::Random& random, const WalkedLaunch& launch, const Walk& walk,
                      std::size_t pointer);

}  // namespace strideguard::oracle
