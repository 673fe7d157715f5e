// The operations that are tried at every point. scenario.hpp says what is checked for all of them.
#include "faults/scenario.hpp"

namespace shmq::test {
namespace {

constexpr std::size_t segment = entries_per_segment;
constexpr StreamOptions small_ring{.capacity = limits::min_capacity, .policy = Policy::drop_oldest};
constexpr std::size_t frame_bytes = 5000;  // More than a usual segment holds.

void add_five(World& world) { world.add(5); }
void add_staged(Actor& actor) { actor.add(); }
void read_one(Actor& actor) { actor.batch = actor.reader.read({.count = 1}); }

// The tail is full, and the next segment needs the room of the oldest.
void fill_ring(World& world) {
  world.add(4 * segment);
  require(world.audit.tail_sequence() == 4, "segments have another size now");
}

std::uint64_t one_if_finished(const World& world) { return world.victim_finished ? 1 : 0; }

void require_victim_got_some(World& world) {
  require(!world.victim_finished || world.victim_journal().receipts.size > 0, "a read was empty");
}

TEST(Stepper, HopsToWhereSingleStepsLead) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  const SharedArray<std::atomic<unsigned>> counter(1);
  const auto body = [&] {
    counter[0] = 0;
    traced([&] {
      for (unsigned turn = 0; turn < 20; ++turn) counter[0] += counter[0] % 3 == 0 ? 1 : turn;
    });
  };
  std::vector<unsigned> stepped;
  const Trace trace = Tracee(body, {}).record([&] {
    stepped.push_back(counter[0]);
    return false;
  });
  ASSERT_GT(stepped.back(), 20U);
  for (std::size_t point = 0; point < stepped.size(); ++point) {
    Tracee tracee(body, {});
    tracee.run_to(trace, point);
    ASSERT_EQ(counter[0], stepped[point]) << "at point " << point;
  }
}

// Stores and streams.

TEST(EveryPoint, AttachToNewStore) {
  std::string path;
  try_every_point({
      .set_up = [&](World& w) { path = w.other_path; },
      .operation = [&](Actor& a) { a.other_store = Store::open(path); },
      .meanwhile = [&](World&) { add_keyed(Store::open(path).stream("s"), 0); },
      .afterwards = [](Actor& a) { add_keyed(a.other_store->stream("s"), 1); },
      .holds =
          [&](World& w) {
            require(
                keys(Store::open(path).stream("s").range()) == run_of(0, 1 + one_if_finished(w)),
                "two creators did not meet in one store");
            require(files_in(path).size() == 2, "a file is left");
          },
  });
}

TEST(EveryPoint, AttachToExistingStore) {
  try_every_point({
      .operation = [](Actor& a) { a.other_store = Store::open(a.store.path().native()); },
      .meanwhile = [](World& w) { Store::open(w.store.path().native()).stream("main"); },
      .afterwards = [](Actor& a) { a.stream = a.other_store->stream("main"), a.add(); },
  });
}

TEST(EveryPoint, OpenStream) {
  try_every_point({
      .set_up = add_five,
      .prepare = [](Actor& a) { a.other_store = Store::open(a.store.path().native()); },
      .operation = [](Actor& a) { a.stream = a.other_store->stream("main"); },
      .afterwards = add_staged,
  });
}

TEST(EveryPoint, CreateStream) {
  try_every_point({
      .operation = [](Actor& a) { a.other_stream = a.store.stream("other", small_ring); },
      .meanwhile = [](World& w) { add_keyed(w.store.stream("other", small_ring), 0); },
      .afterwards = [](Actor& a) { add_keyed(*a.other_stream, 1); },
      .holds =
          [](World& w) {
            require(keys(w.store.stream("other").range()) == run_of(0, 1 + one_if_finished(w)),
                    "two creators did not meet in one stream");
          },
  });
}

// Laps the other stream, unless it has been deleted, and notes how many adds succeeded.
void add_until_deleted(World& world) {
  for (world.answer = 0; world.answer < 12; ++world.answer) {
    const auto added = world.other_stream->try_add(Message::raw(make_payload(9, 3000)));
    if (added.error == Errc::stream_deleted) break;
    require(!added.error, "an add failed: ", added.error.message());
  }
  require(world.answer == 0 || world.answer == 12, "the stream went while its deleter stood still");
}

void require_whole_or_gone(World& world) {
  require(keys(world.held) == run_of(0, 1), "a view did not outlive its stream");
  const auto found = world.store.find_stream("other");
  require(found.has_value() == (world.answer != 0 && !world.victim_finished),
          "adds and the catalogue disagree on whether the stream exists");
  require(world.store.stream("other").info().entries_added == (found ? 3 + world.answer : 0),
          "the stream is neither whole nor new");
}

TEST(EveryPoint, DeleteStream) {
  try_every_point({
      .set_up =
          [](World& w) {
            w.other_stream = w.store.stream("other", small_ring);
            for (const std::uint64_t key : run_of(0, 3)) add_keyed(*w.other_stream, key, 3000);
            w.held = w.other_stream->range({.count = 1});
          },
      .prepare = [](Actor& a) { a.other_stream = a.store.stream("other"); },
      .operation = [](Actor& a) { a.other_stream->destroy(); },
      .meanwhile = add_until_deleted,
      .holds = require_whole_or_gone,
  });
}

// Adding, and making room.

TEST(EveryPoint, Add) { try_every_point({.set_up = add_five, .operation = add_staged}); }

TEST(EveryPoint, AddBatch) {
  try_every_point(
      {.set_up = add_five, .prepare = [](Actor& a) { a.stage(4); }, .operation = add_staged});
}

TEST(EveryPoint, CommitInTail) {
  try_every_point({.set_up = add_five, .operation = [](Actor& a) { a.reserve(), a.commit(); }});
}

TEST(EveryPoint, CommitInOwnSegment) {
  try_every_point({
      .set_up = add_five,
      .prepare = [](Actor& a) { a.stage(1, frame_bytes); },
      .operation = [](Actor& a) { a.reserve(), a.commit(); },
  });
}

TEST(EveryPoint, CommitCopiedForward) {
  try_every_point({
      .prepare = [](Actor& a) { a.reserve(); },
      .casualty = {[](Actor& a) { a.stage(segment), a.add(); }, &Audit::has_unfinished_seal},
      .operation = [](Actor& a) { a.commit(); },
  });
}

TEST(EveryPoint, Seal) {
  try_every_point({.set_up = [](World& w) { w.add(segment); }, .operation = add_staged});
}

TEST(EveryPoint, RecycleConsumed) {
  try_every_point(
      {.set_up = [](World& w) { fill_ring(w), w.consume(segment); }, .operation = add_staged});
}

TEST(EveryPoint, RecyclePastPendingEntry) {
  try_every_point({
      .set_up = [](World& w) { fill_ring(w), w.deliver("other", 1), w.consume(2 * segment); },
      .operation = add_staged,
  });
}

TEST(EveryPoint, RecycleDroppingOldest) {
  try_every_point({
      .policy = Policy::drop_oldest,
      .set_up = [](World& w) { w.stream.group("slow"), fill_ring(w), w.consume(); },
      .operation = add_staged,
      .holds =
          [](World& w) {
            const Batch rest = w.stream.group("slow").consumer("late").read({.count = all});
            require(rest.missed() + keys(rest).size() == w.history().size(),
                    "an overrun group is told wrongly");
          },
  });
}

TEST(EveryPoint, RecycleTrimmedKeepingAll) {
  try_every_point({
      .policy = Policy::keep_all,
      .set_up = [](World& w) { fill_ring(w), w.consume(); },
      .operation = [](Actor& a) { a.add({.max_length = segment + 8}); },
      .meanwhile = [](World& w) { w.stream.trim_to_length(segment); },
  });
}

TEST(EveryPoint, Trim) {
  try_every_point({
      .set_up = [](World& w) { w.add(2 * segment + 5), w.consume(); },
      .operation = [](Actor& a) { a.stream.trim_to_length(10); },
      .meanwhile =
          [](World& w) {
            const std::uint64_t length = w.stream.length();
            require(length == 10 || length == 2 * segment + 5, "a trim is half done");
            require(keys(w.stream.range()) == run_of(2 * segment + 5 - length, length),
                    "a trim removed the wrong entries");
          },
  });
}

// Plain reads.

TEST(EveryPoint, ReadAndHoldBatch) {
  try_every_point({
      .set_up = [](World& w) { w.add(segment + 3); },
      .prepare = [](Actor& a) { a.reader.read({.count = segment - 3}); },
      .operation = [](Actor& a) { a.batch = a.reader.read({.count = 6}); },
      .holds = require_victim_got_some,
  });
}

TEST(EveryPoint, ReleaseBatch) {
  try_every_point({
      .set_up = [](World& w) { w.add(segment + 3); },
      .prepare = [](Actor& a) { a.batch = a.reader.read(); },
      .operation = [](Actor& a) { a.batch = {}; },
  });
}

// Groups.

TEST(EveryPoint, CreateGroup) {
  try_every_point({
      .set_up = [](World& w) { w.add(segment + 3), w.consume(); },
      .operation = [](Actor& a) { a.stream.create_group("newcomer"); },
      .holds =
          [](World& w) {
            require(!w.victim_finished || w.stream.find_group("newcomer"), "the group is lost");
            w.stream.group("newcomer");
          },
  });
}

TEST(EveryPoint, DestroyGroup) {
  try_every_point({
      .policy = Policy::drop_oldest,
      .set_up = [](World& w) { w.add(5), w.stream.group("doomed").consumer("old").read(); },
      .operation = [](Actor& a) { a.stream.destroy_group("doomed"); },
      .holds =
          [](World& w) {
            const bool destroyed_now = w.stream.destroy_group("doomed");
            require(!destroyed_now || !w.victim_finished, "the group is still there");
            const Group next = w.stream.create_group("doomed");
            require(next.pending().empty() && next.consumer_names().empty() &&
                        next.lag() == w.stream.length(),
                    "a new group inherits from the old");
          },
  });
}

TEST(EveryPoint, SeekGroup) {
  try_every_point({
      .set_up = [](World& w) { w.add(segment + 3), w.consume(), w.most_reads = 2; },
      .operation = [](Actor& a) { a.group.seek(Start::oldest()); },
      .holds =
          [](World& w) {
            std::vector<unsigned> reads;
            for (const World::Fate& fate : w.history()) reads.push_back(fate.reads);
            reads.erase(std::unique(reads.begin(), reads.end()), reads.end());
            const auto replays = std::ranges::count(reads, 2U);
            require(replays == 1 || (replays == 0 && !w.victim_finished),
                    "a rewind did not replay one unbroken run of entries");
          },
  });
}

void create_twin(Actor& actor) {
  actor.journal.answer = actor.group.create_consumer("twin") ? 1 : 0;
}
void create_twin_too(World& world) { world.answer = world.group.create_consumer("twin") ? 1 : 0; }
void require_one_twin(World& world) {
  require(std::ranges::count(world.group.consumer_names(), "twin") == 1, "a name is not unique");
  require(!world.victim_finished || world.answer + world.victim_journal().answer == 1,
          "two creators, or none, were told that they were first");
}

TEST(EveryPoint, CreateConsumer) {
  try_every_point(
      {.operation = create_twin, .meanwhile = create_twin_too, .holds = require_one_twin});
}

TEST(EveryPoint, DeleteConsumer) {
  try_every_point({
      .set_up = [](World& w) { w.add(5), w.waive(w.deliver("other", 3)); },
      .operation = [](Actor& a) { a.group.delete_consumer("other"); },
      .meanwhile =
          [](World& w) {
            const bool exists = std::ranges::count(w.group.consumer_names(), "other") != 0;
            require(w.group.pending().size() == (exists ? 3U : 0U), "a deletion is half done");
          },
      .holds =
          [](World& w) {
            require(!w.victim_finished || w.group.create_consumer("other"), "it is still there");
          },
  });
}

// The read records another consumer's grant, and takes two of its own either side of a seal.
TEST(EveryPoint, GroupRead) {
  try_every_point({
      .set_up = [](World& w) { w.add(segment + 4), w.consume(segment - 4), w.deliver("other", 2); },
      .operation = [](Actor& a) { a.batch = a.consumer.read({.count = 4}); },
      .holds = require_victim_got_some,
  });
}

TEST(EveryPoint, Ack) {
  std::vector<Id> pending;
  try_every_point({
      .set_up = [&](World& w) { w.add(5), w.waive(pending = w.deliver("victim", 2)); },
      .operation = [&](Actor& a) { a.ack(pending[0]), a.ack(pending[1]); },
      .holds =
          [&](World& w) {
            for (const Id id : pending) {
              require(!w.victim_finished || w.fate_of(id).acks == 1, "no ack of ", id, " counted");
            }
          },
  });
}

// Whoever claims an entry first makes it too fresh for the other.
TEST(EveryPoint, Claim) {
  std::vector<Id> pending;
  try_every_point({
      .set_up =
          [&](World& w) { w.add(5), pending = w.deliver("other", 2), advance_wall_clock(2h); },
      .operation = [&](Actor& a) { a.batch = a.consumer.claim(pending, 1h); },
      .meanwhile =
          [&](World& w) {
            w.answer = w.consumer.claim(pending, 1h).size();
            for (const PendingEntry& entry : w.group.pending()) {
              require(entry.deliveries == 2 && entry.consumer != "other", "a claim is half done");
            }
          },
      .holds =
          [](World& w) {
            require(!w.victim_finished || w.answer + w.victim_journal().receipts.size == 2,
                    "an entry went to both claimers or to neither");
          },
  });
}

TEST(EveryPoint, ReadPending) {
  try_every_point({
      .set_up = [](World& w) { w.add(5), w.deliver("victim", 3); },
      .operation = [](Actor& a) { a.batch = a.consumer.read_pending(); },
  });
}

// Sleeping and waking. No sleep times out here, so a lost wake-up is a stall.

void await_as_reader(Actor& actor) {
  actor.batch = actor.reader.read({.count = 1, .block = forever, .spin = 0s});
}
void await_as_consumer(Actor& actor) {
  actor.batch = actor.consumer.read({.count = 1, .block = forever, .spin = 0s});
}
void await_room(Actor& actor) { actor.add({.block = forever}); }
void add_one(World& world) { world.add(1); }

TEST(EveryPoint, SleepAsReader) {
  try_every_point(
      {.operation = await_as_reader, .wake = add_one, .holds = require_victim_got_some});
}

// The victim has slept longest, and must not swallow the wake-up that the other needs.
void serve_another_sleeper(World& world) {
  world.consume();
  world.start_sleeper(await_as_consumer);
  world.add(1);
  world.join_sleepers();
}

TEST(EveryPoint, SleepAsConsumer) {
  try_every_point({.operation = await_as_consumer,
                   .wake = add_one,
                   .meanwhile = serve_another_sleeper,
                   .holds = require_victim_got_some});
}

TEST(EveryPoint, WakeReader) {
  try_every_point({
      .set_up = [](World& w) { w.start_sleeper(await_as_reader); },
      .operation = add_staged,
      .meanwhile = [](World& w) { w.add(1), w.join_sleepers(); },
  });
}

TEST(EveryPoint, WakeConsumer) {
  try_every_point({
      .set_up = [](World& w) { w.start_sleeper(await_as_consumer); },
      .operation = add_staged,
      .meanwhile = [](World& w) { w.add(1), w.join_sleepers(); },
  });
}

TEST(EveryPoint, WakeWriter) {
  std::vector<Id> last;
  try_every_point({
      .set_up =
          [&](World& w) {
            fill_ring(w), w.consume(segment - 1), w.waive(last = w.deliver("victim", 1));
            w.start_sleeper(await_room);
          },
      .operation = [&](Actor& a) { a.ack(last[0]); },
      .meanwhile = [](World& w) { w.consume(), w.join_sleepers(); },
  });
}

// Recovery: the victim is itself clearing up after a dead peer.

TEST(EveryPoint, TakeBackClaim) {
  try_every_point({
      .set_up =
          [](World& w) {
            w.add(segment);
            w.leave_corpse([](Actor& a) { a.reserve(), stop_here(); });
            require(w.audit.claimed_slots() == 1, "the corpse has no claim");
          },
      .operation = add_staged,
  });
}

TEST(EveryPoint, TakeBackPin) {
  try_every_point({
      .set_up =
          [](World& w) {
            fill_ring(w), w.consume();
            w.leave_corpse([](Actor& a) { read_one(a), stop_here(); });
            require(w.audit.taken_seats() == 1, "the corpse has no pin");
          },
      .operation = add_staged,
  });
}

TEST(EveryPoint, TakeBackDoorbells) {
  try_every_point({
      .set_up =
          [](World& w) {
            w.leave_corpse([](Actor& a) { with_all_doorbells(a.store.path(), stop_here); });
            require(w.audit.taken_doorbells() == format::first_doorbells, "a doorbell is free");
          },
      .operation = await_as_reader,
      .wake = add_one,
      .holds = require_victim_got_some,
  });
}

TEST(EveryPoint, FinishSeal) {
  try_every_point({
      .set_up = [](World& w) { w.add(segment); },
      .casualty = {add_staged, &Audit::has_unfinished_seal},
      .operation = add_staged,
  });
}

TEST(EveryPoint, FinishFence) {
  try_every_point({
      .set_up = [](World& w) { w.add(segment + 3), w.consume(), w.most_reads = 2; },
      .casualty = {[](Actor& a) { a.group.seek(Start::oldest()); }, &Audit::has_unfinished_fence},
      .operation = [](Actor& a) { a.journal.answer = a.group.lag(); },
      .holds =
          [](World& w) {
            for (const World::Fate& fate : std::span(w.history()).first(segment + 3)) {
              require(fate.reads == 2, "the rewind lost ", fate.id);
            }
          },
  });
}

TEST(EveryPoint, FinishAdmission) {
  try_every_point({
      .casualty = {create_twin, &Audit::has_unfinished_admission},
      .operation = create_twin,
      .meanwhile = create_twin_too,
      .holds =
          [](World& w) {
            require(std::ranges::count(w.group.consumer_names(), "twin") == 1 && w.answer == 0 &&
                        w.victim_journal().answer == 0,
                    "a consumer was created twice");
          },
  });
}

}  // namespace
}  // namespace shmq::test
