#pragma once

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include <shmq/export.hpp>

namespace shmq {

/// Why a call failed. A system call that fails for any other reason keeps its errno value.
enum class Errc {
  full = 1,           ///< The stream is at its capacity and its policy frees nothing.
  too_large,          ///< An entry, batch or name is past its size limit.
  id_too_small,       ///< The chosen ID is not above the stream's last ID.
  ids_exhausted,      ///< The stream's last ID is the largest there is.
  stream_deleted,     ///< The stream behind this handle was deleted.
  no_such_group,      ///< The group behind this handle was destroyed.
  group_exists,       ///< create_group() found the name taken.
  no_such_field,      ///< The entry has no field of that name.
  invalid_argument,   ///< The call can never succeed with these arguments.
  limit_reached,      ///< A table is full: groups, consumers, sleepers or live batches.
  pinned,             ///< Live batches and reservations hold all the spare memory.
  no_space,           ///< The file system is full.
  permission_denied,  ///< The store's owner and mode shut this user out.
  untrusted,          ///< The path is a symbolic link, or another user's and not declared shared.
  foreign_file,       ///< The file was not made by shmq.
  version_mismatch,   ///< The file has another format version.
  corrupt,            ///< The file is cut short or damaged.
  removed,            ///< The store's files were removed under this handle.
  wrong_type,         ///< The key holds another type of value.
  not_an_integer,     ///< The string to increment is not a 64-bit decimal integer.
  overflow,           ///< The increment would leave the range of a 64-bit integer.
  name_in_use,        ///< Another running Worker has this name.
  sync_failed,        ///< A sync has failed. The call may have taken effect, but not safely.
  in_use,             ///< The store has peers or unconsumed work, so it is not removed or repaired.
  unsupported,        ///< The file system lacks something that a store needs.
  conflict,           ///< The stream's last ID is not the add's `if_last_id`.
  not_a_float,        ///< The string to increment is not a floating-point number.
};

SHMQ_API const std::error_category& error_category() noexcept;

inline std::error_code make_error_code(Errc errc) noexcept {
  return {static_cast<int>(errc), error_category()};
}

/// A failed call. what() names the cause and the remedy; code() compares with Errc.
class SHMQ_API Error : public std::system_error {
 public:
  Error(std::error_code code, const std::string& message)
      : std::system_error(code), message_(message) {}

  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Copies without throwing, unlike a string.
};

/// What a `try_` call returns: a value, or the code that the throwing form would have carried.
template <class T>
struct [[nodiscard]] Result {
  T value{};  ///< Meaningful only without an error.
  std::error_code error{};

  explicit operator bool() const noexcept { return !error; }
};

}  // namespace shmq

template <>
struct std::is_error_code_enum<shmq::Errc> : std::true_type {};
