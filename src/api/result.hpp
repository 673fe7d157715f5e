// From the log's outcomes to the throwing and the `try_` forms of a call.
#pragma once

#include <new>

#include <shmq/error.hpp>

#include "writing/append.hpp"

namespace shmq::detail {

inline Id value_or_throw(Log& log, const writing::Outcome& outcome) {
  if (!outcome.ok()) [[unlikely]]
    writing::fail_add(log, outcome);
  return outcome.id;
}

inline Result<Id> to_result(const writing::Outcome& outcome) noexcept {
  if (outcome.ok()) [[likely]]
    return {outcome.id, {}};
  if (outcome.status == writing::Status::full) return {{}, Errc::full};
  if (outcome.status == writing::Status::conflict) return {{}, Errc::conflict};
  return {
      {},
      outcome.status == writing::Status::id_too_small ? Errc::id_too_small : Errc::ids_exhausted};
}

template <class Call>
auto without_throwing(Call call) noexcept -> decltype(call()) {
  try {
    return call();
  } catch (const std::system_error& error) {
    return {{}, error.code()};
  } catch (const std::bad_alloc&) {
    return {{}, std::make_error_code(std::errc::not_enough_memory)};
  }
}

}  // namespace shmq::detail
