// The local side of a push.
//
// A reader runs ahead and encodes entries. A group follows it, passing only what the server has
// confirmed, and so holds the room of the rest. The server has the last word on what was sent:
// dying leaves the group behind, and resume() catches it up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <shmq/shmq.hpp>

#include "bridge/job.hpp"

namespace shmq::bridge {

/// Entries that travel in one transaction.
struct Parcel {
  std::string commands;
  std::size_t entries = 0;
  std::uint64_t missed = 0;  ///< Gone before they could be read.
  Id first;
  Id last;
  bool is_full = false;

  void clear() noexcept {
    commands.clear();
    entries = 0;
    missed = 0;
    is_full = false;
  }
};

class Outbox {
 public:
  using Encoder = std::function<void(std::string& commands, const Entry& entry)>;

  Outbox(const Store& store, const Job& job, Notices& notices);

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }
  /// Tells this job from any other, and from an earlier one with the same names.
  [[nodiscard]] const std::string& token() const noexcept { return consumer_.name(); }
  /// The last entry that the server has confirmed, or 0-0.
  [[nodiscard]] Id confirmed() const { return group_.info().last_delivered_id; }
  /// The newest entry up to `id` that the stream still has.
  [[nodiscard]] std::optional<Id> newest_up_to(Id id) const;

  /// Starts over, given that the server has had our entries up to `reached` and none above. That
  /// was checked only for those up to `newest`, the stream's last ID before the server was asked.
  void resume(Id reached, Id newest);
  /// Replaces the parcel's content with the next entries, waiting as told for the first.
  void pack(Parcel& parcel, const Encoder& encode, const WaitOptions& wait);
  /// Reports the entries that the parcel has missed. Call it before sending.
  void account_for(const Parcel& parcel);
  /// Gives up the room of the oldest parcel, which the server has confirmed.
  void release(const Parcel& parcel);

 private:
  void move_to(Id reached, Id newest);
  void start_after(Id id);
  [[nodiscard]] bool start_after_held(Id id);
  [[nodiscard]] std::uint64_t lost_ahead_of_group() const;
  [[nodiscard]] bool keeps_its_start() const;
  void report_missed(std::uint64_t count);

  Notices& notices_;
  Stream stream_;
  std::string group_name_;
  JobLock lock_;
  Group group_;
  Consumer consumer_;
  Reader reader_;
  Batch batch_;
  std::size_t packed_ = 0;     // Of that batch.
  std::uint64_t skipped_ = 0;  // Missed entries that the group has yet to pass.
  Id accounted_;               // The last entry that was cleared for sending.
};

}  // namespace shmq::bridge
