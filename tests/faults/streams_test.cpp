// Stores, streams and segments at every point. scenario.hpp says what is checked for all.
#include "catalog/open.hpp"
#include "faults/scenario.hpp"
#include "keys/kinds.hpp"
#include "log/acquire.hpp"

namespace shmq::test {
namespace {

constexpr StreamOptions small_ring{.capacity = limits::min_capacity, .policy = Policy::drop_oldest};
constexpr std::size_t frame_bytes = 5000;  // More than a usual segment holds.

void read_one(Actor& actor) { actor.batch = actor.reader.read({.count = 1}); }

std::uint64_t one_if_finished(const World& world) { return world.victim_finished ? 1 : 0; }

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

// The writer now remembers where its last add ended, and survivors make that memory stale.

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

void reserve_frame(Actor& actor) {
  static const ReserveOptions options{.fields = {{"width", "1920"}}, .align = 512};
  actor.reserve(options);
}

void require_frames_aligned(World& world) {
  for (const Entry& entry : world.stream.range()) {
    if (entry.is_raw()) continue;
    require(entry["width"] == "1920", entry.id(), " has lost its field");
    require(reinterpret_cast<std::uintptr_t>(entry.payload().data()) % 512 == 0, entry.id(),
            " is not aligned");
  }
}

TEST(EveryPoint, CommitFrame) {
  try_every_point({.set_up = add_five,
                   .operation = [](Actor& a) { reserve_frame(a), a.commit(); },
                   .holds = require_frames_aligned});
}

TEST(EveryPoint, CommitFrameWhereItsLastAddEnded) {
  try_every_point({.set_up = add_five,
                   .prepare = [](Actor& a) { a.add(), a.stage(1); },
                   .operation = [](Actor& a) { reserve_frame(a), a.commit(); },
                   .holds = require_frames_aligned});
}

TEST(EveryPoint, CommitFrameCopiedForward) {
  try_every_point({
      .prepare = reserve_frame,
      .casualty = {[](Actor& a) { a.stage(segment), a.add(); }, &Audit::has_unfinished_seal},
      .operation = [](Actor& a) { a.commit(); },
      .holds = require_frames_aligned,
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

// Settings.

TEST(EveryPoint, SetCapacity) {
  static constexpr std::uint64_t wanted = limits::min_capacity + 4 * kib;
  try_every_point({
      .set_up = fill_ring,
      .operation = [](Actor& a) { a.stream.set_capacity(wanted); },
      .holds =
          [](World& w) {
            require(!w.victim_finished || w.stream.info().capacity == wanted, "it was not set");
          },
  });
}

TEST(EveryPoint, SetPolicy) {
  try_every_point({
      .policy = Policy::keep_all,
      .set_up = [](World& w) { w.add(3 * segment); },
      .operation = [](Actor& a) { a.stream.set_policy(Policy::recycle_consumed); },
      .holds =
          [](World& w) {
            require(!w.victim_finished || w.stream.info().policy == Policy::recycle_consumed,
                    "it was not set");
          },
  });
}

TEST(EveryPoint, Prefault) {
  try_every_point(
      {.set_up = add_five, .operation = [](Actor& a) { a.stream.prefault(usual_bytes); }});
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

// Recovery: the victim is itself clearing up after a dead peer.

TEST(EveryPoint, TakeBackAcquiredSlot) {
  try_every_point({
      .set_up =
          [](World& w) {
            w.add(segment);
            w.leave_corpse([](Actor& a) { a.reserve(), stop_here(); });
            require(w.audit.acquired_slots() == 1, "the corpse has acquired no slot");
          },
      .operation = add_staged,
  });
}

// A writer can die just after its seal while another is already looking for slots that the dead
// have acquired. The public calls would finish the seal first, so this test calls the sweep itself.
TEST(EveryPoint, TakeBackASlotThatWasCommitted) {
  static std::optional<peers::Peer> peer;
  static catalog::OpenLog opened;
  try_every_point({
      .set_up = [](World& w) { w.add(segment); },
      .prepare =
          [](Actor& a) {
            peer.emplace(a.store.path(), os::access_for({}));
            opened = catalog::open_log(*peer, keys::key_logs(), "main");
          },
      .casualty = {add_staged, &Audit::has_unfinished_seal},
      .operation = [](Actor&) { log::free_all_idle_slots(*opened); },
  });
}

TEST(EveryPoint, TakeBackPin) {
  try_every_point({
      .set_up =
          [](World& w) {
            fill_ring(w), w.consume();
            w.leave_corpse([](Actor& a) { read_one(a), stop_here(); });
            require(w.audit.taken_hazards() == 1, "the corpse has no pin");
          },
      .operation = add_staged,
  });
}

void take_all_hazards(Actor& actor) {
  std::vector<Reservation> held;
  while (held.size() < format::first_hazards) held.push_back(actor.stream.reserve(0));
  stop_here();
}

TEST(EveryPoint, TakeBackHazardSlots) {
  try_every_point({
      .set_up = add_five,
      .casualty = {take_all_hazards},
      .operation = read_one,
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

}  // namespace
}  // namespace shmq::test
