// Throwing shmq::Error. Kept out of line so that hot paths carry no string building.
#pragma once

#include <string>
#include <string_view>

#include <shmq/error.hpp>

namespace shmq::os {

[[noreturn]] void fail(Errc code, const std::string& message);
[[noreturn]] void fail(std::errc code, const std::string& message);

/// Throws Errc::too_large. `subject` is such as "a key's name".
[[noreturn]] void fail_too_long(std::string_view subject, std::size_t size, std::size_t limit);

/// Throws Errc::unsupported, and names the file systems that would do.
[[noreturn]] void fail_unsupported(const std::string& cause);

/// Reports a failed system call as "cannot <action> <path>: <cause and remedy>".
[[noreturn]] void fail_system(int error, std::string_view action, std::string_view path);

/// Whether a failure comes from this process's own state, such as a lack of descriptors, memory or
/// rights, and not from the store's.
bool is_callers_fault(const std::exception& error) noexcept;

/// For a step whose failure loses nothing and has no store to be counted in, such as removing a
/// temporary file. For all other work that must not throw, see Peer::after_commit().
template <class Work>
void best_effort(Work work) noexcept {
  try {
    work();
  } catch (const std::exception&) {
  }
}

/// Users' bytes in double quotes, safe to show on a terminal.
std::string quote(std::string_view bytes);

/// Runs `work`, and returns whether it threw an Error with this code. Any other goes to the caller.
template <class Work>
bool throws(Errc code, Work work) {
  try {
    work();
    return false;
  } catch (const Error& error) {
    if (error.code() != code) throw;
    return true;
  }
}

/// Runs an action at the end of its scope.
template <class Action>
struct Finally {
  Action action;
  ~Finally() { action(); }
};
template <class Action>
Finally(Action) -> Finally<Action>;

}  // namespace shmq::os
