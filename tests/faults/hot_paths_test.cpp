// The paths on which a handle relies on what it remembers from its last call. The short ones are
// tried at every instruction in every run, not at a sample.
#include "faults/scenario.hpp"

namespace shmq::test {
namespace {

void produce_staged(Actor& actor) { actor.produce(); }

// Leaves a producer that has used all that it had reserved, and will reserve two entries next.
void warm_producer(Actor& actor) {
  actor.add();  // A segment's first add allocates its delivery states, and reserves nothing ahead.
  actor.producer = actor.stream.producer();
  actor.stage(8);
  actor.produce();
  actor.stage(1);
}

void producer_with_spare(Actor& actor) {
  warm_producer(actor);
  actor.produce();
  actor.stage(1);
}

// Its memory is stale by then, and its segment may have been reused.
void produce_again(Actor& actor) {
  actor.stage(1);
  actor.produce();
}

void read_and_ack_one(Actor& actor) {
  actor.batch = actor.consumer.read({.count = 1});
  actor.report();
  actor.ack(actor.batch[0].id());
  actor.batch = {};
}

TEST(EveryPoint, ProducerReservesAhead) {
  try_every_point({.prepare = warm_producer,
                   .operation = produce_staged,
                   .afterwards = produce_again,
                   .is_hot_path = true});
}

TEST(EveryPoint, ProducerAddsInItsSpare) {
  try_every_point({.prepare = producer_with_spare,
                   .operation = produce_staged,
                   .afterwards = produce_again,
                   .is_hot_path = true});
}

TEST(EveryPoint, ProducerLosesItsPlaceToAnotherWriter) {
  try_every_point({.prepare = [](Actor& a) { producer_with_spare(a), a.add(), a.stage(1); },
                   .operation = produce_staged,
                   .afterwards = produce_again,
                   .is_hot_path = true});
}

TEST(EveryPoint, AddAgain) {
  try_every_point({.set_up = add_five,
                   .prepare = [](Actor& a) { a.add(), a.stage(1); },
                   .operation = [](Actor& a) { a.add(); },
                   .is_hot_path = true});
}

TEST(EveryPoint, AddFindsAnotherWriterAtItsGuess) {
  const auto add_then_produce = [](Actor& a) {
    a.add(), a.stage(1), a.add();
    a.producer = a.stream.producer();
    produce_again(a);
    a.stage(1);
  };
  try_every_point(
      {.prepare = add_then_produce, .operation = [](Actor& a) { a.add(); }, .is_hot_path = true});
}

TEST(EveryPoint, ProducerGivesBackItsSpare) {
  try_every_point({.prepare = producer_with_spare,
                   .operation = [](Actor& a) { a.producer.reset(); },
                   .is_hot_path = true});
}

TEST(EveryPoint, ProducerBegins) {
  try_every_point({.set_up = add_five,
                   .operation = [](Actor& a) { a.producer = a.stream.producer(), a.produce(); },
                   .afterwards = produce_again});
}

TEST(EveryPoint, ProducerSeals) {
  try_every_point({.set_up = [](World& w) { w.add(segment - 9); },
                   .prepare = warm_producer,
                   .operation = produce_staged,
                   .afterwards = produce_again});
}

TEST(EveryPoint, ReadFromWhereTheLastReadEnded) {
  try_every_point({.set_up = add_five,
                   .prepare = [](Actor& a) { a.reader.read({.count = 2}); },
                   .operation = [](Actor& a) { a.batch = a.reader.read({.count = 2}); },
                   .holds = require_victim_got_some,
                   .is_hot_path = true});
}

TEST(EveryPoint, GroupReadFromItsOwnCursor) {
  for (const bool is_deleted_meanwhile : {false, true}) {
    try_every_point({.set_up = [](World& w) { w.add(5), w.waive({w.history()[0].id}); },
                     .prepare = read_and_ack_one,
                     .operation = [](Actor& a) { a.batch = a.consumer.read({.count = 2}); },
                     .meanwhile =
                         [=](World& w) {
                           World::Fate& first = w.fate_of(w.history()[0].id);
                           first.found_with_victim = true;
                           if (is_deleted_meanwhile) delete_victim(w);
                         },
                     .holds = require_victim_got_some,
                     .is_hot_path = true});
  }
}

// The first read's entries stay pending, so the second must record that before it commits.
TEST(EveryPoint, GroupReadPastItsOwnPendingEntries) {
  try_every_point(
      {.set_up = add_five,
       .prepare =
           [](Actor& a) { a.batch = a.consumer.read({.count = 2}), a.report(), a.batch = {}; },
       .operation = [](Actor& a) { a.batch = a.consumer.read({.count = 2}); },
       .holds = require_victim_got_some,
       .is_hot_path = true});
}

// With its batch gone, only the hazard slot that the ack has used before keeps the segment.
TEST(EveryPoint, AckAfterItsBatchHasGone) {
  Id second;
  try_every_point({.set_up =
                       [](World& w) {
                         w.add(5), w.waive({w.history()[0].id, w.history()[1].id});
                       },
                   .prepare =
                       [&](Actor& a) {
                         a.batch = a.consumer.read({.count = 2});
                         a.report();
                         a.ack(a.batch[0].id());
                         second = a.batch[1].id();
                         a.batch = {};
                       },
                   .operation = [&](Actor& a) { a.ack(second); },
                   .meanwhile =
                       [](World& w) {
                         for (const std::size_t index : {0U, 1U})
                           w.fate_of(w.history()[index].id).found_with_victim = true;
                       },
                   .is_hot_path = true});
}

}  // namespace
}  // namespace shmq::test
