#include <shmq/reader.hpp>

#include "api/source.hpp"
#include "os/failure.hpp"

namespace shmq {

void detail::fail_zero_count() {
  os::fail(Errc::invalid_argument, "a read's count must be at least 1; shmq::all means no limit");
}

Batch Reader::read(const ReadOptions& options) {
  detail::ReaderState& state = *state_;
  state.log().check_usable();
  const auto step = [&](log::Walker& walker, std::vector<Entry>& entries, bool lingers,
                        bool /*later*/) {
    return log::read_on(walker, state.bookmark, options.count, lingers, entries);
  };
  return detail::BlockingRead(state, state.free_buffer(), step).run(options);
}

void Reader::seek(Start start) {
  state_->log().check_usable();
  state_->bookmark = log::resolve(state_->log(), start);
}

void Reader::skip_to_newest() {
  state_->log().check_usable();
  const log::Bookmark newest = log::resolve(state_->log(), Start::newest());
  log::Bookmark& ours = state_->bookmark;
  if (newest.place.position > ours.place.position) {
    ours = {newest.place, std::max(newest.after, ours.after)};
  }
}

Id Reader::position() const noexcept { return state_->bookmark.after; }

}  // namespace shmq
