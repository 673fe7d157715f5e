#include "os/thread.hpp"

#include <pthread.h>
#include <boost/core/noncopyable.hpp>

#include <csignal>

namespace shmq::os {

std::thread start_thread(const char* name, std::function<void()> body) {
  // A new thread inherits its maker's mask.
  struct AllSignalsBlocked : boost::noncopyable {
    AllSignalsBlocked() noexcept {
      sigset_t every{};
      ::sigfillset(&every);
      ::pthread_sigmask(SIG_SETMASK, &every, &before);
    }
    ~AllSignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }

    sigset_t before{};
  } blocked;
  return std::thread([name, run = std::move(body)] {
    ::pthread_setname_np(::pthread_self(), name);
    run();
  });
}

}  // namespace shmq::os
