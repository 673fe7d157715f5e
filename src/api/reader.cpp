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
  const auto step = [&](log::Walker& walker, std::vector<Entry>& entries, bool polls,
                        bool /*later*/) {
    return log::read_on(walker, state.bookmark, options.count, polls, entries);
  };
  return detail::BlockingRead(state, state.free_buffer(), step).run(options);
}

void Reader::seek(Start start) {
  state_->stream().check_usable();
  state_->bookmark = log::resolve(state_->log(), start);
}

std::uint64_t Reader::skip_to_newest() {
  state_->stream().check_usable();
  return log::skip_to_newest(state_->log(), state_->bookmark);
}

Id Reader::position() const noexcept { return state_->bookmark.after; }

}  // namespace shmq
