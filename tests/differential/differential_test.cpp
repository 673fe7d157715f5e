// Sends the same random commands to shmq and to a real Redis, and compares every reply. Every
// other sequence has commands on strings and expiry too, and compares the key events as well.
//
// SHMQ_SEED chooses the commands, and SHMQ_SOAK=1 sends them for a minute.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "commands/session.hpp"
#include "commands/table.hpp"
#include "differential/allowances.hpp"
#include "differential/generator.hpp"
#include "differential/keys.hpp"
#include "differential/redis_server.hpp"
#include "support/support.hpp"
#include "support/trials.hpp"

namespace shmq::test::differential {
namespace {

using commands::Array;
using commands::Bulk;
using commands::Integer;
using commands::is_keyword;
using commands::Reply;

// Short enough that no stream gets 100 entries, the most that this server's `~` trims at once.
constexpr int commands_per_sequence = 400;
// However slow the machine, the run goes on until all has been exercised often, or this many.
constexpr std::uint64_t most_sequences = 1000;
constexpr std::uint64_t often = 10;

/// As the line mode of `shmq` and redis-cli take it.
std::string quote(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text = "\"";
  for (const char byte : bytes) {
    const auto code = static_cast<unsigned char>(byte);
    if (code >= ' ' && code <= '~' && byte != '"' && byte != '\\') {
      text += byte;
    } else {
      text += {'\\', 'x', digits[code / 16U], digits[code % 16U]};
    }
  }
  return text + '"';
}

/// Different replies give different texts.
struct Describe {
  std::string operator()(commands::NullBulk) const { return "null string"; }
  std::string operator()(commands::NullArray) const { return "null array"; }
  std::string operator()(commands::Status status) const { return "status " + quote(status.text); }
  std::string operator()(const commands::Failure& error) const {
    return "error " + quote(error.text);
  }
  std::string operator()(Integer number) const { return std::to_string(number); }
  std::string operator()(const Bulk& bytes) const { return quote(bytes); }
  std::string operator()(const commands::Map& map) const { return (*this)(map.items); }
  std::string operator()(const commands::PairMap& map) const { return (*this)(map.pairs); }
  std::string operator()(const commands::ViewedBulk& bulk) const { return quote(bulk.to_bulk()); }
  std::string operator()(const commands::Entries& some) const { return (*this)(some.to_array()); }
  std::string operator()(const Array& items) const {
    std::string text;
    for (const Reply& item : items) {
      text += (text.empty() ? "" : ", ") + std::visit(*this, item.shape());
    }
    return '[' + text + ']';
  }
};

std::string describe(const Reply& reply) { return std::visit(Describe{}, reply.shape()); }

/// A new store and an emptied Redis, kept in step.
class Pair {
 public:
  Pair(RedisServer& redis, std::uint64_t seed, bool with_events)
      : redis_(redis), allowances_(redis, seed) {
    redis_.execute({"FLUSHALL"});
    redis_.execute({"CONFIG", "SET", "notify-keyspace-events", ""});
    if (with_events) events_.emplace(redis, store_);
  }

  [[nodiscard]] bool can_compare(const Line& words) {
    return allowances_.admits(words) && key_allowances_.admits(words);
  }

  /// Leaves shmq's reply in `ours`.
  ::testing::AssertionResult agrees_on(Line words, Reply& ours) {
    for (const Line& line : allowances_.preparation(words)) {
      if (auto result = agrees_on(line, ours); !result) return result;
    }
    const std::int64_t began_ms = clock_ms();
    ours = as_resp2(session_.execute(std::vector<std::string_view>(words.begin(), words.end())));
    if (is_keyword(words[0], "XADD")) pin_clock_id(words, ours);
    for (const std::string& word : words) history_ += quote(word) + ' ';
    history_.back() = '\n';

    Reply theirs = redis_.execute(words);
    allowances_.even_out(words, began_ms, ours, theirs);
    key_allowances_.even_out(words, began_ms, ours, theirs);
    std::string our_text = describe(ours);
    std::string their_text = describe(theirs);
    if (events_) {
      our_text += ", with the events " + describe(events_->ours());
      their_text += ", with the events " + describe(events_->theirs());
    }
    if (our_text == their_text) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure()
           << "the replies differ on the last of these commands:\n"
           << history_ << "shmq:  " << our_text << "\nRedis: " << their_text << '\n';
  }

  [[nodiscard]] bool is_from_clock(Id id) const {
    return std::cmp_greater_equal(id.ms, start_ms_ - slack_ms) &&
           std::cmp_less_equal(id.ms, clock_ms() + slack_ms);
  }

 private:
  // Redis would read the clock a moment later, so it is given the ID that shmq took from it. An ID
  // that is not of the present stays `*`, and Redis must arrive at the same.
  void pin_clock_id(Line& words, const Reply& ours) const {
    const std::optional<Id> id = id_in(ours);
    if (!id || !is_from_clock(*id)) return;
    const auto star = std::find(words.begin() + 2, words.end(), "*");
    if (star != words.end()) *star = to_string(*id);
  }

  static constexpr std::int64_t slack_ms = 1000;  // For coarse clocks.

  RedisServer& redis_;
  Allowances allowances_;
  std::int64_t start_ms_ = clock_ms();
  ScratchDirectory scratch_;
  commands::Session session_{scratch_.path() / "store", {}};
  Store store_ = Store::open((scratch_.path() / "store").native());
  KeyAllowances key_allowances_{redis_, session_, store_};
  std::optional<EventWatch> events_;
  std::string history_;
};

/// How one command's replies turned out.
struct Outcomes {
  std::uint64_t errors = 0;
  std::uint64_t empty = 0;  ///< Null, zero or an empty array.
  std::uint64_t results = 0;
  std::map<std::string, std::uint64_t> results_with;  ///< By each word of the command.

  void count(const Line& words, const Reply& reply) {
    const std::string text = describe(reply);
    if (reply.failed()) {
      ++errors;
    } else if (text.starts_with("null") || text == "0" || text == "[]") {
      ++empty;
    } else {
      ++results;
      for (const std::string& word : words) ++results_with[word];
    }
  }
};

// Leaves out the clock's IDs, so that the seed alone decides the commands.
void note_ids(const Reply& reply, const Pair& pair, Generator& generator) {
  if (const auto* const items = std::get_if<Array>(&reply)) {
    for (const Reply& item : *items) note_ids(item, pair, generator);
  } else if (const std::optional<Id> id = id_in(reply); id && !pair.is_from_clock(*id)) {
    generator.note_id(to_string(*id));
  }
}

class DifferentialTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const std::string lack = start_redis();
    if (lack.empty()) return;
    GTEST_SKIP() << lack + "; point SHMQ_REDIS_SERVER at Redis 8.8 or later";
  }

  ::testing::AssertionResult sequence_agrees(std::uint64_t seed) {
    const bool with_keys = seed % 2 == 1;
    Pair pair(*redis_, seed, with_keys);
    Generator generator(seed);
    for (int i = 0; i < commands_per_sequence; ++i) {
      const Generated command = generator.next(with_keys);
      if (!pair.can_compare(command.words)) continue;
      Reply reply;
      if (auto result = pair.agrees_on(command.words, reply); !result) return result;
      outcomes_[std::string(command.name)].count(command.words, reply);
      if (command.name == "XADD" || command.name == "XREADGROUP") note_ids(reply, pair, generator);
    }
    return ::testing::AssertionSuccess();
  }

  /// Goes by shmq's own table, so a command that the grammar lacks is among them.
  std::vector<std::string> seldom_exercised() {
    std::vector<std::string> seldom;
    for (const commands::Command& command : commands::command_table()) {
      if (command.subcommand == "HELP") continue;  // It describes shmq.
      // The pub/sub commands take several clients: see pubsub_test.cpp.
      if (command.name.find("PUB") != std::string::npos || command.name.ends_with("SUBSCRIBE"))
        continue;
      std::string name(command.name);
      if (!command.subcommand.empty()) name.append(" ").append(command.subcommand);
      Outcomes& seen = outcomes_[name];
      if (seen.results < often) seldom.push_back(name);
      if (seen.errors < often) seldom.push_back(name + " failing");
      for (const std::string& option : options_of(name)) {
        if (seen.results_with[option] < often) seldom.push_back(name + " with " + option);
      }
    }
    return seldom;
  }

  void print_tally() const {
    for (const auto& [name, seen] : outcomes_) {
      std::cout << name << ": " << seen.results << " results, " << seen.empty << " empty, "
                << seen.errors << " errors\n";
    }
  }

 private:
  /// What is lacking, or nothing.
  std::string start_redis() {
    const std::optional<std::string> program = find_redis_server();
    if (!program) return "found no redis-server";
    const std::pair<int, int> version = redis_.emplace(*program).version();
    const std::string title = *program + " is Redis " + std::to_string(version.first) + '.' +
                              std::to_string(version.second);
    if (version < std::pair(8, 8)) return title + ", which is too old";
    std::cout << title << '\n';
    return {};
  }

  std::optional<RedisServer> redis_;
  std::map<std::string, Outcomes> outcomes_;
};

TEST_F(DifferentialTest, RandomCommandsGetTheRepliesThatRedisGives) {
  const std::uint64_t seed = choose_seed();
  const auto end = std::chrono::steady_clock::now() + (is_soak() ? 60s : 5s);
  std::uint64_t done = 0;
  for (; std::chrono::steady_clock::now() < end ||
         (done < most_sequences && !seldom_exercised().empty());
       ++done) {
    ASSERT_TRUE(sequence_agrees(seed + done))
        << "to run this sequence first, set SHMQ_SEED=" << seed + done;
  }
  std::cout << done * commands_per_sequence << " commands in " << done << " sequences\n";
  print_tally();
  EXPECT_EQ(seldom_exercised(), std::vector<std::string>());
}

}  // namespace
}  // namespace shmq::test::differential
