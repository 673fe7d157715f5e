#include "peers/background.hpp"

#include "os/clock.hpp"

namespace shmq::peers {

void count_failure(const Peer& peer, const std::exception& error) noexcept {
  // Only allocations throw anything else.
  const auto* const known = dynamic_cast<const std::system_error*>(&error);
  const std::error_code code =
      known != nullptr ? known->code() : std::make_error_code(std::errc::not_enough_memory);
  if (code == Errc::stream_deleted || code == Errc::no_such_group || code == Errc::removed) return;

  format::BackgroundFailures& failures = peer.shared().failures;  // Only for show: relaxed.
  failures.last.store(format::FailureCode::put(static_cast<unsigned>(code.value())) |
                          format::FailureIsErrno::put(code.category() != error_category() ? 1 : 0) |
                          format::FailureMs::put(os::wall_ms()),
                      format::relaxed);
  failures.count.fetch_add(1, format::relaxed);
}

}  // namespace shmq::peers
