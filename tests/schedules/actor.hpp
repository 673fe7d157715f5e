// One simulated process. Each method makes a call of the real library and enters into the history
// what its result claims; the comments say exactly what that is. "Gone" is trimmed, removed or
// recycled.
//
// Every call is also checked for these:
//  - Each entry returned is whole, and has the ID that everyone else sees, both on return and after
//    a further chance for others to run while the batch is held.
//  - It fails only with "full" or, after a destroy(), "deleted".
//  - Unless it is administration, it never waits for a lock.
//  - If it slept and then found work, it was woken and did not need its tick, unless a process has
//    been killed.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <shmq/shmq.hpp>

#include "schedules/scheduler.hpp"
#include "schedules/world.hpp"

namespace shmq::test {

/// A consumer's one-letter name, and its group.
struct Who {
  char name = 'a';
  unsigned group = 0;
};

enum class Wait : bool { no, yes };
enum class From : bool { oldest, now };

class Actor {
 public:
  Actor(World& world, unsigned number, const std::string& store_path);

  /// One step: all of the entries are appended, with IDs above the last. "Full" needs a stream that
  /// was at its capacity, and for each segment that outlasts the call a moment at which the policy
  /// kept it; that last part is waived while a creation, seek or change of policy is under way.
  void add(Wait wait = Wait::no, unsigned count = 1, std::size_t bytes = usual_bytes);
  /// As add(), through reserve() and commit(), with a chance to switch while it is half filled.
  void add_in_place(Wait wait = Wait::no, std::size_t bytes = usual_bytes);
  /// As add(), but only the first add with this token appends, and all return its ID.
  void add_with_token(unsigned token);
  /// From now on, add() goes through a Producer.
  void become_producer() { producer_ = stream_.producer(); }
  /// As many separate adds.
  void add_each(unsigned count, std::size_t bytes = usual_bytes);

  /// Starts this actor's reader where the stream began or ended at some moment of the call.
  void open_reader(From from);
  /// Entry by entry: the entries follow on from the last read, none was gone at the start, and all
  /// that are passed over are gone and counted as missed. It returns fewer than `count` only if
  /// that covers all that were added before it began.
  void read(unsigned count, Wait wait = Wait::no);
  /// Reads the whole stream, forwards or backwards, with the checks of read().
  void range(bool reversed = false);
  /// The length at one moment, less at most the entries that were recycled during the call.
  void length();
  /// Two steps: chooses a head that leaves `length` entries, and raises the head to it. Both that
  /// and the count returned are exact, give or take the entries recycled during the call.
  void trim_to_length(unsigned length);
  void trim_before(Key key);
  /// One step: it says "removed" if and only if the entry had not gone.
  void remove(Key key);
  /// One step each.
  void set_policy(Policy policy);
  void destroy();

  /// Three steps: finds the place, creates the group there if it is absent, and passes over what
  /// has gone meanwhile.
  void open_group(unsigned group = 0, From from = From::oldest);
  void seek(From from, unsigned index = 0);
  /// Entry by entry: each is the group's next, save gone ones that are counted as missed, and
  /// becomes pending with `who`. An empty result needs a moment with nothing to deliver. It may
  /// return fewer entries than exist only if another process ran during the call.
  std::vector<Key> take(Who who, unsigned count, Wait wait = Wait::no, bool needs_ack = true);
  /// Waits on a Selector, and takes one entry if it says that there is one.
  /// With `idle_members`, the consumer has become one of those before the wait.
  void select(Who who, bool idle_members = false);
  /// One step for each entry, in any order; the count returned is the number that were pending.
  void ack(const std::vector<Key>& wanted, Who who = {});
  /// take(), then ack().
  void consume(Who who, unsigned count, Wait wait = Wait::no);
  /// One step for each entry: it is returned, with the right count of deliveries, if and only if it
  /// was pending (for read_pending(), with `who`) and not gone.
  void claim(Who who, const std::vector<Key>& wanted);
  void read_pending(Who who);
  /// One step for each entry, in any order: at some moment it was as listed, or not pending.
  std::vector<Key> pending(unsigned index = 0);
  /// One step: its entries stop being pending. The count is exact if no other call is under way;
  /// else it may be higher, by entries that such a call acknowledges or claims away.
  void delete_consumer(Who who);

  void create_workers_group();
  /// Adds an entry, so that there is work, and runs a Worker for one entry. No living worker has
  /// that entry too, none has acknowledged it, and its count of deliveries has risen.
  void work();

  /// Reads and acknowledges all that is left, trims it, and fills the stream again.
  void audit();

  /// For calls that the model does not know, which must leave the scenario's stream alone.
  [[nodiscard]] const Store& store() const { return store_; }
  /// How many keys have been given out.
  [[nodiscard]] Key keys_so_far() const { return world_.next_key; }

 private:
  struct Report;
  struct Context;
  template <class Body>
  void call(const std::string& text, std::vector<Chain> if_killed, Body body);
  template <class Attempt>
  bool add_with(const std::string& text, unsigned count, Attempt attempt,
                std::optional<unsigned> token = {});
  template <class Choose, class Trim>
  void trim_with(const std::string& text, Choose choose, Trim trim);
  std::vector<Key> inspect(const Batch& batch);
  [[nodiscard]] std::vector<Key> with_known_ids(std::vector<Key> keys) const;
  [[nodiscard]] std::vector<Id> ids_of(const std::vector<Key>& keys) const;
  Group& group(unsigned index);
  Consumer& consumer(Who who);

  World& world_;
  unsigned number_;
  Store store_;
  Stream stream_;
  std::optional<Producer> producer_;
  std::optional<Reader> reader_;
  std::array<std::optional<Group>, max_groups> groups_;
  std::map<std::pair<unsigned, char>, Consumer> consumers_;
};

}  // namespace shmq::test
