#include "gil.hpp"

#include <atomic>
#include <exception>

namespace shmq::python {
namespace {

constexpr std::chrono::milliseconds signal_interval{30};

std::atomic<unsigned long> main_thread;

// An exception that the main thread is about to raise.
struct {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
} deferred;

int raise_deferred(void* /*nothing*/) {
  const auto [type, value, traceback] = std::exchange(deferred, {});
  PyErr_Restore(type, value, traceback);
  return type == nullptr ? 0 : -1;
}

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
  if (is_paused_) return forever;
  release();
  if (has_raised_) return Duration(-1);
  if (PyThread_get_thread_ident() != main_thread) return forever;
  const auto now = std::chrono::steady_clock::now();
  if (checked_ == std::chrono::steady_clock::time_point()) checked_ = now;
  if (now < checked_ + signal_interval) return checked_ + signal_interval - now;
  checked_ = now;
  const Pause pause(*this);
  has_raised_ = PyErr_CheckSignals() != 0;
  return has_raised_ ? Duration(-1) : signal_interval;
}

// If the wait was for upkeep that the call can do without, the call has succeeded all the same.
// Python then raises the signal handler's exception just after it.
void Call::defer_exception() noexcept {
  if (std::uncaught_exceptions() != 0 || PyErr_Occurred() == nullptr) return;
  PyErr_Fetch(&deferred.type, &deferred.value, &deferred.traceback);
  Py_AddPendingCall(raise_deferred, nullptr);
}

}  // namespace shmq::python
