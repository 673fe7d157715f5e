// Pinned processes that keep their connections, sleep between rounds, and play one on command.
#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <span>

#include "core/system.hpp"
#include "core/trial.hpp"

namespace bench {

/// What a member knows of the round in play, and where one member leaves its result.
struct Turn {
  Time start;
  Duration length;
  std::span<float> samples;
  std::size_t& sample_count;
  double& value;

  [[nodiscard]] Time deadline() const { return start + length; }
};

/// Members alternate between two CPUs. The first two probe the floor just before and just after
/// each round, without sleeping in between, because a virtual CPU that sleeps may be moved.
class Team : Immovable {
 public:
  using Play = std::function<void(const Turn&)>;
  /// Reports the member ready, and calls its argument for each round until the team is dismissed.
  using Serve = std::function<void(const Play&)>;
  /// Runs in each member: sets up, and then serves.
  using Body = std::function<void(std::size_t index, const Serve&)>;

  /// Returns once all members, two or more, are ready.
  Team(std::size_t size, const Body& body);
  ~Team();

  /// Throws if a member fails, dies or hangs.
  Round play(Duration length);

 private:
  struct Board;
  struct Member;

  void serve(std::size_t index, int socket, const Play& play_round);
  void await_reports();

  std::size_t size_;
  std::shared_ptr<Board> board_;
  std::list<Member> members_;
};

}  // namespace bench
