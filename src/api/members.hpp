// A Selector's members, and which of them it has to look at.
//
// A small selector looks at all of them every time. In a larger one, a member that has had nothing
// for a few waits becomes idle: it leaves a ticket of the selector's ready set with its log, and is
// looked at again only once that is rung, or at its tick. So a wait costs by the members that are
// busy.
#pragma once

#include <optional>
#include <vector>

#include "api/source.hpp"
#include "peers/ready_set.hpp"

namespace shmq::detail {

class Members : boost::noncopyable {
 public:
  ~Members();

  /// Returns the member's number.
  std::size_t add(std::shared_ptr<Source> source);
  /// False if there is no such member.
  bool remove(std::size_t number);

  /// Begins a wait: hands on the wake-ups that the last has left owed.
  void begin_wait() noexcept;
  /// Sets ready(), in rising order, and returns whether it has any.
  bool find_ready();
  [[nodiscard]] std::span<const std::size_t> ready() const noexcept { return ready_; }

  // These three do for all members what peers::Awaited asks.
  os::Instant tick();
  void enlist(peers::Ticket ticket);
  void pass_on() noexcept;

 private:
  struct Member {
    std::shared_ptr<Source> source;  // Null once it has gone.
    bool is_vacant = false;          // Whether add() may reuse the number.
    std::uint64_t last_busy = 0;     // The wait in which it was added, rung or ready.
    std::optional<peers::Ticket> idle{};
  };

  bool is_ready(Member& member);
  bool try_to_idle(std::size_t number);
  void withdraw(Member& member) noexcept;
  void activate(std::size_t number) noexcept;
  void activate_rung() noexcept;
  void check_idle();

  std::shared_ptr<StoreState> store_;  // For the ready set, which must go first.
  std::optional<peers::ReadySet> ready_set_;
  std::vector<Member> members_;
  std::vector<std::size_t> vacant_;
  std::vector<std::size_t> active_;  // Those that are neither idle nor vacant.
  std::vector<std::size_t> ready_;
  peers::Ticket forward_;  // The ticket that a sleeper or an event loop has last enlisted.
  os::Instant next_idle_tick_ = os::Instant::max();
  std::uint64_t waits_ = 0;
};

}  // namespace shmq::detail
