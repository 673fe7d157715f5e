// The step that a Worker and a Listener share: call the user's handler and act on how it ended.
#pragma once

#include <exception>

namespace shmq::jobs {

/// Calls `on_success()` if the handler returns, and `on_failure(exception)` if it throws. What
/// those two throw, such as the error of an ack, reaches the caller and is not a handler's failure.
template <class Handler, class Item, class OnSuccess, class OnFailure>
void process(const Handler& handler, const Item& item, OnSuccess on_success, OnFailure on_failure) {
  try {
    handler(item);
  } catch (...) {
    if (!std::current_exception()) throw;  // The thread is being cancelled.
    return on_failure(std::current_exception());
  }
  on_success();
}

}  // namespace shmq::jobs
