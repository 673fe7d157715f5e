// What differs between the kinds of key that are logs.
#pragma once

#include <string_view>

#include "catalog/open.hpp"

namespace shmq::keys {

/// For opening both streams and lists.
catalog::Family key_logs() noexcept;

/// Whether the log counts as a key. An empty list does not, although its file may remain.
bool exists(Log& log);

/// Destroys a log that is no key, so that its name can be used. False if it is one.
bool destroy_if_no_key(Log& log);

inline bool is_damage(const Error& error) noexcept {
  return error.code() == Errc::corrupt || error.code() == Errc::foreign_file;
}

/// Whether a file that is to be removed must go unopened, after this error in opening it. That
/// takes room if it has to finish a rename, a recovery or an upgrade.
inline bool bars_opening(const Error& error) noexcept {
  return is_damage(error) || error.code() == Errc::no_space;
}

[[noreturn]] void fail_wrong_type(std::string_view name, FileKind found, FileKind wanted);

}  // namespace shmq::keys
