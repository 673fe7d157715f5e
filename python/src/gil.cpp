#include "gil.hpp"

#include <atomic>

namespace shmq::python {
namespace {

constexpr std::chrono::milliseconds signal_interval{30};

std::atomic<unsigned long> main_thread;

}  // namespace

void note_main_thread(unsigned long identity) noexcept { main_thread = identity; }

void Call::release() noexcept {
  if (thread_ == nullptr) thread_ = PyEval_SaveThread();
}

void Call::acquire() noexcept {
  if (thread_ != nullptr)
    or_sleep_at_exit([this] { PyEval_RestoreThread(std::exchange(thread_, nullptr)); });
}

Duration Call::while_waiting() noexcept {
  release();
  if (PyThread_get_thread_ident() != main_thread) return forever;
  const auto now = std::chrono::steady_clock::now();
  if (checked_ == std::chrono::steady_clock::time_point()) checked_ = now;
  if (now < checked_ + signal_interval) return checked_ + signal_interval - now;
  checked_ = now;
  acquire();
  const bool has_raised = PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
  release();
  return has_raised ? Duration(-1) : signal_interval;
}

}  // namespace shmq::python
