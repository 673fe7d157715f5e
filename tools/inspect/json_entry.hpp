// One line of JSON as an entry. docs/commands.md has the rules.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <shmq/id.hpp>

namespace shmq::inspect {

struct OwnedEntry {
  std::vector<std::pair<std::string, std::string>> fields;
  std::optional<Id> id{};
};

/// Throws std::invalid_argument, with the cause.
OwnedEntry parse_json_entry(std::string_view line);

}  // namespace shmq::inspect
