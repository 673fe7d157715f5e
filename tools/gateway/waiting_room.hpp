// Where blocked clients and subscribers wait, all on one thread.
//
// The clients that wait for the same thing stand in one line, and the line alone is a member of a
// selector. So an idle client costs nothing, and an element goes to the one that has waited
// longest. A line that may have something is "due". Serving it runs its clients' commands again.
//
// Joining and leaving the selector take several system calls, and many a wait is ended at once by
// another client of this gateway. So a line is "young" at first, and joins only if it lasts.
#pragma once

#include <cstddef>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include <shmq/shmq.hpp>

#include "commands/keyspace.hpp"
#include "commands/reply.hpp"
#include "commands/suspension.hpp"
#include "gateway/event_loop.hpp"
#include "gateway/new_key_watcher.hpp"

namespace shmq::gateway {

/// What the waiting room needs from a blocked client or a subscriber.
class Waiter {
 public:
  /// Runs the blocked command again. If it is still blocked, returns how soon to do so unasked.
  virtual std::optional<Duration> retry() = 0;
  /// Ends the blocked command with this reply.
  virtual void unblock(const commands::Reply& reply) = 0;
  void time_out() { unblock(commands::NullArray{}); }
  [[nodiscard]] virtual bool is_blocked() const noexcept = 0;
  /// Moves a subscriber's messages to its output.
  virtual void take_pushes() = 0;
  /// As shmq::HandOver, for this subscriber.
  virtual bool take_message(const Publication& message) = 0;
  /// Sends this error as the last reply, and then closes the connection.
  virtual void close_with(const std::string& error) = 0;

 protected:
  ~Waiter() = default;
};

class WaitingRoom {
 public:
  WaitingRoom(commands::Keyspace& keys, EventLoop& loop);

  [[nodiscard]] std::size_t blocked_clients() const noexcept { return stays_.size(); }
  /// How many keys they wait for, or only how many they wait for through a group.
  [[nodiscard]] std::size_t awaited_keys(bool only_with_groups) const;

  /// The room calls the client's retry(), time_out() or unblock() until it leaves.
  void join(Waiter& client, const commands::Suspension& wait);
  void leave(Waiter& client);

  /// The room calls the client's take_pushes() while there are any. Throws as Selector::add().
  std::size_t add_subscriber(Waiter& client, Subscriber& subscriber);
  void remove_member(std::size_t member);

  /// A client has written to this key. As in Redis, those who wait for it come before that client's
  /// next command, and so cannot be left to the selector.
  void touch(std::string_view key);
  /// Call it between commands, and not within a transaction.
  void serve_due() {
    if (!due_.empty()) serve_lines();
  }
  /// Call it often while the loop is busy. It attaches the lines that are no longer young.
  void attach_lasting() {
    if (!young_.empty()) attach_born_by(Clock::now() - youth);
  }
  /// Call it before the loop sleeps.
  void attach_all() { attach_born_by(Instant::max()); }
  void on_alarm();

 private:
  using Kind = commands::Suspension::Kind;

  static constexpr Duration youth = std::chrono::microseconds(500);

  struct Line;
  using Lines = std::multimap<std::string, Line, std::less<>>;
  struct Young {
    Instant born;
    std::string_view key;
    Line* line;
  };

  struct Line {
    Kind kind;
    std::string group;
    std::string consumer;  // Any one of the group's tells whether it has entries.
    std::list<Waiter*> clients{};
    std::variant<std::monostate, List, Reader, Consumer> source{};
    std::optional<Group> source_group{};
    std::optional<std::size_t> member{};  // Empty while the key is missing, or of another type.
    std::optional<std::list<Young>::iterator> young{};
    bool is_due = false;
  };
  using Alarms = std::multimap<Instant, Waiter*>;

  struct Stay {
    std::vector<std::pair<Lines::iterator, std::list<Waiter*>::iterator>> places{};
    Instant deadline = Instant::max();
    std::optional<Alarms::iterator> alarm{};
  };

  Lines::iterator line_for(std::string_view key, const commands::Suspension& wait);
  void mark_due(Lines::iterator line);
  void serve_lines();
  void serve(Lines::iterator line);
  [[nodiscard]] bool has_key(Lines::iterator line);
  void attach_born_by(Instant time);
  [[nodiscard]] bool waits_for_new_keys() const noexcept {
    return attached_lines_ + young_.size() != lines_.size();
  }
  void refresh(Lines::iterator line);
  void attach(Lines::iterator line);
  void detach(Line& line);
  void set_alarm(Waiter& client, Stay& stay, Duration retry_after);
  template <class Source>
  std::size_t add_member(Source& source);
  void on_selector();

  commands::Keyspace& keys_;
  EventLoop& loop_;
  Selector selector_;
  bool is_watched_ = false;  // The selector has a descriptor only once it has had a member.
  std::unordered_map<std::size_t, std::variant<Lines::iterator, Waiter*>> members_;
  Lines lines_;
  std::list<Young> young_;  // The oldest first.
  std::size_t attached_lines_ = 0;
  std::deque<Lines::iterator> due_;
  std::unordered_map<Waiter*, Stay> stays_;
  Alarms alarms_;
  NewKeyWatcher new_keys_;
};

}  // namespace shmq::gateway
