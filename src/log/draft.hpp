// Appending: write first, publish last.
//
// A ring that hands out tickets lets one dead writer block every reader behind it. Here a writer
// takes bytes, fills them where nobody can see, and only then competes for a place in the order, by
// one CAS on the last record's link. That CAS is the commit. Dying before it leaves unreferenced
// bytes, or a claimed slot; dying after it leaves hints to repair and sleepers to their tick.
//
// Records that do not fit the tail go into a claimed segment, and the same one CAS then both seals
// the tail and commits them. So a large frame is never copied, however long it takes to fill.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <shmq/options.hpp>

#include "log/claim.hpp"

namespace shmq::log {

/// The last ID added, or an error that a busy producer expects. All others are thrown.
struct Outcome {
  Id id;
  Errc error{};

  [[nodiscard]] bool ok() const noexcept { return error == Errc{}; }
};

/// The ID for the first of `count` entries after `last`.
Outcome choose_id(Id last, std::uint32_t count, const AddOptions& options,
                  std::uint64_t now_ms) noexcept;

/// Records that are not yet part of the stream.
class Draft {
 public:
  /// For `count` records of `bytes` in all, as format::record_bytes counts them.
  Draft(Log& log, std::uint32_t count, std::uint32_t bytes) noexcept
      : pin_(log), count_(count), bytes_(bytes) {}
  Draft(Draft&& other) noexcept;
  Draft& operator=(Draft&& other) = delete;
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (offset_ != 0) give_back(0);
  }

  [[nodiscard]] Log& log() const noexcept { return pin_.log(); }
  /// False for the copy that a forked child inherits.
  [[nodiscard]] bool is_ours() const noexcept {
    return claim_ ? claim_->is_ours() : pin_.is_ours();
  }

  /// Finds room. False if the stream is full.
  bool place() { return take(pin_tail(pin_)) || place_elsewhere(); }

  /// Begins the record that lies `at` bytes into the draft, and returns where its body goes.
  [[nodiscard]] std::byte* begin_record(std::uint32_t at, std::uint32_t size,
                                        bool raw) const noexcept {
    segment_.record_header(offset_ + at).size = size | (raw ? format::record_is_raw : 0);
    return body(at);
  }
  [[nodiscard]] std::byte* body(std::uint32_t at) const noexcept {
    return segment_.data() + offset_ + at + sizeof(format::RecordHeader);
  }

  /// Shortens a draft of one raw record.
  void shrink(std::uint32_t size) noexcept;

  /// After an error the records are intact, though perhaps elsewhere, and it can be called again.
  Outcome commit(const AddOptions& options, std::uint64_t now_ms);

 private:
  [[nodiscard]] std::uint32_t need() const noexcept {
    return bytes_ + count_ * static_cast<std::uint32_t>(sizeof(format::IndexEntry));
  }
  bool take(const Segment& segment);
  void give_back(std::uint32_t keep) noexcept;
  bool place_elsewhere();
  void open(Claim claim, Sequence after);
  void move_into(Draft& fresh);
  bool move_to_tail(const Tail& tail);
  void chain() const;
  [[nodiscard]] Id stamp(std::uint32_t index, Id id) const noexcept;
  void publish_index(std::uint32_t index, std::uint32_t offset) const;
  std::optional<Outcome> commit_by_link(const AddOptions& options, std::uint64_t now_ms);
  std::optional<Outcome> commit_by_seal(const AddOptions& options, std::uint64_t now_ms);

  Pin pin_;  // On `segment_`, unless that is claimed.
  std::optional<Claim> claim_;
  Sequence room_after_ = 0;  // The tail after which the claimed segment is known to fit.
  Segment segment_;
  std::uint32_t offset_ = 0;  // Of the first record; zero when there is none to give back.
  std::uint32_t count_;
  std::uint32_t bytes_;
  std::uint32_t taken_count_ = 0;  // The segment's count of reserved records, ours included.
};

}  // namespace shmq::log
