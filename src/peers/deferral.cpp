#include "peers/deferral.hpp"

#include <exception>

namespace shmq::peers {
namespace {

constinit thread_local Deferral* installed = nullptr;

}  // namespace

Deferral* Deferral::install(Deferral* deferral) noexcept {
  return std::exchange(installed, deferral);
}

Deferral* Deferral::of(const Peer& peer) noexcept {
  return installed != nullptr && &installed->peer_ == &peer ? installed : nullptr;
}

void Deferral::sync_files() {
  writes_ = 0;
  std::exception_ptr failure;
  for (const auto& [file, owed] : files_) {
    try {
      owed.sync();
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
    }
  }
  files_.clear();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace shmq::peers
