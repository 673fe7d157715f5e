#include <shmq/reader.hpp>

#include "api/source.hpp"
#include "os/failure.hpp"

namespace shmq {

void detail::fail_zero_count() {
  os::fail(Errc::invalid_argument, "a read's count must be at least 1; shmq::all means no limit");
}

Batch Reader::read(const ReadOptions& options) {
  detail::ReaderState& state = *state_;
  state.stream().check_usable();
  state.stream().deliver_if_due(options.count);
  const auto step = [&](detail::BatchBuffer & buffer, bool polls) __attribute__((always_inline)) {
    return reading::read_on(buffer.pin(), state.bookmark, options.count, polls, buffer.entries());
  };
  return detail::read_from(state, options, step, &state.bookmark.place);
}

void Reader::seek(Start start) {
  state_->stream().check_usable();
  state_->bookmark = reading::resolve(state_->log(), start);
  if (state_.use_count() > 1) log::announce_entries(state_->log());  // A Selector must look again.
}

std::uint64_t Reader::skip_to_newest() {
  state_->stream().check_usable();
  state_->stream().deliver_if_due(all);
  return reading::skip_to_newest(state_->log(), state_->bookmark);
}

Id Reader::position() const noexcept { return state_->bookmark.after; }

}  // namespace shmq
