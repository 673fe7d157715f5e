// The name of a group or a consumer, which can be read while its entry is being reused.
#pragma once

#include <string>
#include <string_view>

#include "format/group.hpp"

namespace shmq::format {

/// SYNC(name): a reader that sees any word of a newer name also sees that the entry has changed.
void write_name(SharedName& shared, std::string_view name) noexcept;
std::string read_name(const SharedName& shared);
bool has_name(const SharedName& shared, std::string_view name) noexcept;

}  // namespace shmq::format
