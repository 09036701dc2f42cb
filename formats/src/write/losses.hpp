#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "readers.hpp"

namespace strideguard::detail {

/// What a file could not take, gathered so that a thousand tensors make one sentence.
class Losses {
 public:
  void add(const std::string& sentence) { names_for(sentence); }
  void add(const std::string& sentence, std::string_view name) {
    names_for(sentence).push_back(name.empty() ? "(unnamed)" : printable(name));
  }

  std::vector<std::string> sentences() const {
    constexpr std::size_t max_named = 8;
    std::vector<std::string> all;
    for (auto [sentence, names] : kinds_) {
      if (names.size() > max_named + 1) {
        names[max_named] = concat(names.size() - max_named, " more");
        names.resize(max_named + 1);
      }
      all.push_back(concat(sentence, names.empty() ? "" : ": ", list_text(names, " and "), "."));
    }
    return all;
  }

 private:
  std::vector<std::string>& names_for(const std::string& sentence) {
    const auto found =
        std::ranges::find(kinds_, sentence, [](const auto& kind) { return kind.first; });
    return found != kinds_.end() ? found->second : kinds_.emplace_back(sentence, 0).second;
  }

  std::vector<std::pair<std::string, std::vector<std::string>>> kinds_;
};

/// Makes names fit to be keys: valid text, and no two alike.
class Keys {
 public:
  explicit Keys(Losses& losses) : losses_(losses) {}

  void reserve(std::string key) { used_[std::move(key)] = 1; }

  /// The key has none of the `forbidden` characters.
  std::string for_name(std::string_view name, std::string_view if_empty,
                       std::string_view forbidden = "") {
    std::string wanted = valid_utf8(name.empty() ? if_empty : name);
    const auto is_bad = [&](char c) {
      return c == '\0' || forbidden.find(c) != std::string_view::npos;
    };
    std::ranges::replace_if(wanted, is_bad, '_');
    std::string key = wanted;
    while (!used_.emplace(key, 1).second) key = concat(wanted, "#", ++used_[wanted]);
    if (!name.empty() && key != name)
      losses_.add("Renamed, as its name was already taken or was not valid there", key);
    return key;
  }

 private:
  Losses& losses_;
  std::map<std::string, int> used_;  ///< With how often each was wanted.
};

}  // namespace strideguard::detail
