// Letting other Python threads run, and Ctrl-C through, while a call waits.
#pragma once

#include <cxxabi.h>
#include <unistd.h>

#include <memory>

#include <shmq/wait_hook.hpp>

#include "convert.hpp"

namespace shmq::python {

/// At exit, Python ends a daemon thread that wants the GIL by unwinding its stack, which would
/// abort the process in these frames. Such a thread sleeps instead, as it does from Python 3.14.
template <class Call>
auto or_sleep_at_exit(Call call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    for (;;) ::pause();
  }
}

/// For a call of Python's C interface that can run the user's code.
template <class Call>
nb::object run_python(Call call) {
  return checked(or_sleep_at_exit(call));
}

/// One call into the library. It gives up the GIL, at the latest when the library begins to wait,
/// and has it back at the end. In the main thread, a wait runs Python's signal handlers, and ends
/// if one of them raises.
class Call : public WaitHook {
 public:
  explicit Call(bool releases_now = true) noexcept {
    if (releases_now) release();
  }
  ~Call() {
    acquire();
    if (has_raised_) defer_exception();
  }

  /// While it lives, the thread has the GIL and runs Python code, whose waits are not this call's.
  class Pause {
   public:
    explicit Pause(Call& call) noexcept : call_(call) {
      call_.acquire();
      call_.is_paused_ = true;
    }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() {
      call_.is_paused_ = false;
      call_.release();
    }

   private:
    Call& call_;
  };

  void release() noexcept;
  void acquire() noexcept;
  Duration while_waiting() noexcept override;

 private:
  static void defer_exception() noexcept;

  PyThreadState* thread_ = nullptr;  // Null while the GIL is held.
  std::chrono::steady_clock::time_point checked_;
  bool is_paused_ = false;
  bool has_raised_ = false;
};

/// For the calls that are too slow or too rare for the GIL's cost to matter.
using WithoutGil = nb::call_guard<Call>;

/// For the others. Even one with no `block` can wait for a lock, as when it has to recover a file.
struct QuickCall : Call {
  QuickCall() noexcept : Call(false) {}
};
using MayWait = nb::call_guard<QuickCall>;

/// `is_slow` is for a sync or a long copy.
template <class Work>
auto run(bool is_slow, Work work) {
  const Call call(is_slow);
  return work();
}
template <class Work>
auto run(Work work) {
  return run(false, work);
}

inline constexpr std::size_t long_copy_bytes = std::size_t{256} << 10;

void note_main_thread(unsigned long identity) noexcept;

/// The GIL guards this. Selectors share it with their members.
struct Usage {
  bool is_busy = false;
  std::stop_source closing;
};

/// A handle that the library allows to one thread at a time.
template <class Handle>
class Exclusive {
 public:
  /// Marks the handle as busy while it lives. Both ends need the GIL.
  class Use {
   public:
    explicit Use(Exclusive& of) : of_(of) {
      if (of.is_closed()) throw nb::value_error("this handle is closed");
      if (std::exchange(of.usage_->is_busy, true))
        throw std::runtime_error("another call is using this handle; give each thread its own");
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() {
      of_.usage_->is_busy = false;
      if (of_.is_closed()) of_.handle_.reset();
    }
    Handle* operator->() const noexcept { return &**this; }
    Handle& operator*() const noexcept { return *of_.handle_; }

   private:
    Exclusive& of_;
  };

  explicit Exclusive(Handle handle) : handle_(std::move(handle)) {}

  [[nodiscard]] Use use() { return Use(*this); }
  [[nodiscard]] bool is_busy() const noexcept { return usage_->is_busy; }
  [[nodiscard]] bool is_closed() const noexcept { return usage_->closing.stop_requested(); }
  [[nodiscard]] const std::shared_ptr<Usage>& usage() const noexcept { return usage_; }
  /// Ends a wait when the handle is closed.
  [[nodiscard]] std::stop_token stop(Duration block) const noexcept {
    return block > Duration::zero() ? usage_->closing.get_token() : std::stop_token();
  }
  void close() noexcept {
    usage_->closing.request_stop();
    if (!is_busy()) handle_.reset();
  }

  /// Runs `work` on this handle, or on one from `make_spare` while this one is busy.
  template <class MakeSpare, class Work>
  auto use_or(MakeSpare make_spare, Work work) {
    if (!is_busy() || is_closed()) return work(*use());
    Handle spare = make_spare();
    return work(spare);
  }

 private:
  std::optional<Handle> handle_;
  std::shared_ptr<Usage> usage_ = std::make_shared<Usage>();
};

template <class Class>
void add_closing(Class& type) {
  using Handle = typename Class::Type;
  type.def("_close", [](Handle& self) { self.close(); })
      .def(
          "__enter__", [](nb::object self) { return self; },
          nb::sig("def __enter__(self) -> typing_extensions.Self"))
      .def(
          "__exit__", [](nb::handle self, const nb::args& /*error*/) { self.attr("close")(); },
          nb::sig("def __exit__(self, *error: object) -> None"))
      .def_prop_ro("closed", [](const Handle& self) { return self.is_closed(); });
}

}  // namespace shmq::python
