// What a stream or a list looks like from outside.
#pragma once

#include <functional>

#include "observe/log_file.hpp"

namespace shmq::observe {

/// Empty if the file has gone, or holds no key. Whatever is wrong with it is in the view.
std::optional<KeyView> describe_log(ObservedStore& observed, const std::string& file_name,
                                    Detail detail);
/// Describes all streams and lists, in no order.
std::vector<KeyView> describe_logs(ObservedStore& observed, Detail detail);
/// Like describe_logs(), but it includes empty lists and never reports Refusal::no_space.
std::vector<KeyView> describe_log_files(ObservedStore& observed, Detail detail);

/// Runs `read` persistently, and puts its failure in the view. Returns whether the view is sound.
bool try_to_read(KeyView& view, const std::function<void()>& read);

/// Throws Error unless a file with this identity belongs to the store.
void check_store(const ObservedStore& observed, const format::Identity& identity);

/// How many of a segment's entries are still in its list.
std::uint64_t count_elements(const LogFile& log, const Span& segment);

inline Time time_at(std::uint64_t ms) noexcept {
  return Time(std::chrono::milliseconds(std::min<std::uint64_t>(ms, INT64_MAX)));
}

}  // namespace shmq::observe
