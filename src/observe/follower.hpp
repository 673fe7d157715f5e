// Reading a stream's entries without a pin: copy some, and keep them if their segment is live.
#pragma once

#include "observe/log_file.hpp"

namespace shmq::observe {

class Follower {
 public:
  Follower(os::File file, const TailOptions& options);

  Tail::Page read(const ReadOptions& options);
  [[nodiscard]] bool has_ended() const noexcept { return next_ >= stop_; }

 private:
  void begin(const TailOptions& options);
  [[nodiscard]] std::optional<Position> gap_around(Id id) const;
  [[nodiscard]] Position first_after(Id id) const;
  [[nodiscard]] Position start_of_last(std::uint64_t count) const;
  Tail::Page poll(std::size_t count);
  Position copy_from(const Span& segment, std::size_t count);
  void check_present() const;

  LogFile log_;
  Ring ring_;
  Id after_;
  Position next_ = 0;
  Position stop_ = UINT64_MAX;
  bool start_is_uncertain_ = false;
  std::vector<Entry> entries_;
  std::vector<std::byte> bodies_;
};

}  // namespace shmq::observe
