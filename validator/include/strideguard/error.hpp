#pragma once

#include <stdexcept>

namespace strideguard {

/// The base of every exception that strideguard throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A view, contract or setting that makes no sense, whatever it is used for.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

}  // namespace strideguard
