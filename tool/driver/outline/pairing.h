#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace onnxfold {

/// An item that only one list has is paired with nothing.
template <class Item>
using Pairs = std::vector<std::pair<std::optional<Item>, std::optional<Item>>>;

/// Pairs the items of two lists in several rounds, each by another key. An empty key pairs with nothing, and items of
/// one key pair in order. The result has the first list's order, then what is left of the second.
template <class Item>
Pairs<Item> pairByKeys(const std::vector<Item>& first, const std::vector<Item>& second,
                       const std::vector<std::function<std::string(const Item&)>>& keys) {
  Pairs<Item> pairs;
  for (const Item& item : first) pairs.emplace_back(item, std::nullopt);
  std::vector<bool> taken(second.size());
  for (const auto& keyOf : keys) {
    std::map<std::string, std::vector<size_t>> free;
    for (size_t i = second.size(); i-- > 0;) {
      if (!taken[i]) free[keyOf(second[i])].push_back(i);
    }
    free.erase("");
    for (auto& [item, partner] : pairs) {
      const auto found = partner ? free.end() : free.find(keyOf(*item));
      if (found == free.end() || found->second.empty()) continue;
      partner = second[found->second.back()];
      taken[found->second.back()] = true;
      found->second.pop_back();
    }
  }
  for (size_t i = 0; i < second.size(); ++i) {
    if (!taken[i]) pairs.emplace_back(std::nullopt, second[i]);
  }
  return pairs;
}

}  // namespace onnxfold
