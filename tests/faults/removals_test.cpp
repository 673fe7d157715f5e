// Removing, trimming with regard to groups, the last ID and tokens at every point. scenario.hpp
// says what is checked for all.
#include "faults/scenario.hpp"

namespace shmq::test {
namespace {

bool has_entry(const World& world, Id id) { return !world.stream.range({id, id}).empty(); }

void require_true_length(const World& world) {
  require(world.stream.length() == world.stream.range().size(), "the length is miscounted");
}

std::uint64_t count_removed(const std::vector<Removal>& results) {
  return static_cast<std::uint64_t>(std::ranges::count(results, Removal::removed));
}

// The first removal empties a segment, and the second is the first in its own.
TEST(EveryPoint, Remove) {
  std::vector<Id> going;
  try_every_point({
      .set_up =
          [&](World& w) {
            w.add(2 * segment + 3), w.consume();
            w.stream.remove(ids(w.stream.range({.count = segment - 1})));
            going = ids(w.stream.range({.count = 2}));
          },
      .operation = [&](Actor& a) { a.journal.answer = count_removed(a.stream.remove(going)); },
      .meanwhile =
          [&](World& w) {
            require_true_length(w);
            w.answer = count_removed(w.stream.remove(going));
            require(w.stream.length() == segment + 2, "the length is miscounted");
          },
      .holds =
          [](World& w) {
            require_true_length(w);
            require(!w.victim_finished || w.answer + w.victim_journal().answer == 2,
                    "an entry went to both removers or to neither");
          },
  });
}

TEST(EveryPoint, RemoveWithReferences) {
  std::vector<Id> going;
  try_every_point({
      .set_up = [&](World& w) { w.add(5), w.waive(going = w.deliver("other", 1)); },
      .operation = [&](Actor& a) { a.stream.remove(going, References::remove); },
      .meanwhile =
          [&](World& w) {
            require(!has_entry(w, going[0]) || !w.group.pending().empty(), "the ack came first");
            w.stream.remove(going, References::remove);
            require(w.group.pending().empty(), "a second removal does not finish the first");
          },
  });
}

TEST(EveryPoint, RemoveIfAcknowledged) {
  std::vector<Id> asked;
  try_every_point({
      .set_up =
          [&](World& w) {
            w.add(3), w.consume(1), w.deliver("other", 1);
            asked = ids(w.stream.range());
          },
      .operation = [&](Actor& a) { a.stream.remove(asked, References::respect); },
      .meanwhile =
          [&](World& w) {
            require(has_entry(w, asked[1]) && has_entry(w, asked[2]), "a needed entry has gone");
          },
  });
}

TEST(EveryPoint, AckAndRemove) {
  std::vector<Id> going;
  try_every_point({
      .set_up = [&](World& w) { w.add(5), w.waive(going = w.deliver("victim", 1)); },
      .operation = [&](Actor& a) { a.group.ack_and_remove(going); },
      .meanwhile =
          [&](World& w) {
            require(has_entry(w, going[0]) || w.group.pending().empty(), "the removal came first");
          },
  });
}

TEST(EveryPoint, TrimWithReferences) {
  std::vector<Id> pending;
  try_every_point({
      .set_up =
          [&](World& w) { w.add(segment), w.waive(pending = w.deliver("other", 2)), w.consume(); },
      .operation =
          [](Actor& a) {
            a.stream.trim({.max_length = 8, .references = References::remove, .limit = 4});
          },
      .meanwhile =
          [&](World& w) {
            const std::uint64_t length = w.stream.length();
            require(length == segment || length == segment - 4, "a trim is half done");
            require(w.group.ack(pending) == 2 || length != segment, "the acks came first");
          },
  });
}

// It raises the head over the first entry, and deletes behind the second.
TEST(EveryPoint, TrimWhatIsAcknowledged) {
  std::vector<Id> pending;
  try_every_point({
      .set_up =
          [&](World& w) { w.add(4), w.consume(1), pending = w.deliver("other", 1), w.consume(1); },
      .operation =
          [](Actor& a) { a.stream.trim({.max_length = 1, .references = References::respect}); },
      .meanwhile =
          [&](World& w) {
            require(has_entry(w, pending[0]) && w.group.lag() == 1, "a needed entry has gone");
            require_true_length(w);
          },
  });
}

// The last ID.

void try_setting_last_id(Id wanted, const Work& set_up) {
  try_every_point({
      .set_up = set_up,
      .operation =
          [wanted](Actor& a) {
            try {
              a.stream.set_last_id(wanted);
            } catch (const Error& error) {
              if (error.code() != Errc::id_too_small || wanted > a.stream.last_id()) throw;
            }
          },
      .meanwhile =
          [wanted](World& w) {
            const Id last = w.stream.last_id();
            require(last == wanted || last == w.history().back().id, "the last ID is ", last);
          },
      .holds =
          [wanted](World& w) {
            require(!w.victim_finished || w.stream.last_id() >= wanted, "the last ID was not set");
            require(w.stream.last_id() >= w.history().back().id, "the last ID is below an entry");
          },
  });
}

TEST(EveryPoint, RaiseLastId) { try_setting_last_id({2'000'000'000'000, 0}, add_five); }

TEST(EveryPoint, LowerLastId) {
  try_setting_last_id({1, 0}, [](World& w) {
    w.add(5), w.consume(), w.stream.trim_to_length(0);
    advance_wall_clock(1s);  // So that the survivors' IDs go on rising.
  });
}

// Tokens. The account finds an entry that is added twice, or an add that returns the wrong ID.

constexpr Token token{"producer", "message"};

void add_with_token(Actor& actor) { actor.add({.token = token}); }

Id resend(const World& world) {
  const std::uint64_t key = world.victim_journal().offers.begin()->first_key;
  return add_keyed(world.stream, key, usual_bytes, {.token = token});
}

// Without `at_once`, the first resend comes when the entry has been recycled.
void try_resending(const Work& set_up, bool at_once) {
  std::optional<Id> first;
  try_every_point({
      .set_up = set_up,
      .operation = add_with_token,
      .meanwhile = [&](World& w) { first = at_once ? std::optional(resend(w)) : std::nullopt; },
      .holds =
          [&](World& w) {
            const Id again = resend(w);
            require(again == first.value_or(again), "a token has two IDs");
            require(w.fate_of(again).key == w.victim_journal().offers.begin()->first_key,
                    "a resend returned another entry's ID");
          },
  });
}

TEST(EveryPoint, AddWithToken) { try_resending(add_five, true); }

TEST(EveryPoint, AddWithTokenAcrossASeal) {
  try_resending([](World& w) { w.add(segment); }, true);
}

TEST(EveryPoint, AddWithTokenThatIsRecycled) {
  try_resending([](World& w) { fill_ring(w), w.consume(segment); }, false);
}

// The victim applies the token intent of a dead producer, and commits its own.
TEST(EveryPoint, FinishToken) {
  const auto add_first = [](Actor& a) { a.add({.token = {"producer", "first"}}); };
  const auto resend_both = [](World& w) {
    const World::Fate first = w.history().front();
    require(
        add_keyed(w.stream, first.key, usual_bytes, {.token = {"producer", "first"}}) == first.id,
        "a token has two IDs");
    resend(w);
  };
  try_every_point({.casualty = {add_first, &Audit::has_entry_in_tail},
                   .operation = add_with_token,
                   .meanwhile = resend_both,
                   .holds = resend_both});
}

// The victim remembers where its first add has ended, and a rival's token comes in between.
TEST(EveryPoint, AddWithTokenWhereItsLastAddEnded) {
  const auto resend_second = [](World& w) {
    const std::uint64_t key = w.victim_journal().offers.begin()[1].first_key;
    return add_keyed(w.stream, key, usual_bytes, {.token = token});
  };
  Id first;
  try_every_point(
      {.prepare =
           [](Actor& a) {
             a.add({.token = {"producer", "first"}}), a.stage(1);
           },
       .operation = add_with_token,
       .meanwhile = [&](World& w) { first = resend_second(w); },
       .holds = [&](World& w) { require(resend_second(w) == first, "a token has two IDs"); }});
}

TEST(EveryPoint, SetTokenWindow) {
  static constexpr TokenWindow wanted{200s, 7};
  try_every_point({
      .prepare = add_with_token,
      .operation = [](Actor& a) { a.stream.set_token_window(wanted); },
      .meanwhile =
          [](World& w) {
            const TokenInfo info = w.stream.token_info();
            require(info.tokens == 0 ? info.window == wanted : info.window == TokenWindow(),
                    "a change of the window is half done");
          },
  });
}

}  // namespace
}  // namespace shmq::test
