// Three clients subscribe and publish at random, on shmq and on a real Redis, and must get the same
// replies and messages.
#include <algorithm>
#include <list>
#include <map>

#include "commands/session.hpp"
#include "differential/redis_server.hpp"
#include "support/trials.hpp"

namespace shmq::test::differential {
namespace {

using Words = std::vector<std::string>;
/// A reply's items, each behind its type. No reply here is nested.
using Frame = std::vector<std::string>;
using Frames = std::vector<Frame>;

const std::string last_word = "$that is all";

void flatten(const commands::Reply& reply, Frame& frame) {
  if (const auto* items = std::get_if<commands::Array>(&reply)) {
    frame.emplace_back("*");
    for (const commands::Reply& item : *items) flatten(item, frame);
  } else if (const auto* number = std::get_if<commands::Integer>(&reply)) {
    frame.push_back(":" + std::to_string(*number));
  } else if (const auto* bytes = std::get_if<commands::Bulk>(&reply)) {
    frame.push_back("$" + *bytes);
  } else if (const auto* status = std::get_if<commands::Status>(&reply)) {
    frame.push_back("+" + std::string(status->text));
  } else {
    frame.push_back(reply.failed() ? "-" + std::get<commands::Failure>(reply).text : "null");
  }
}

void flatten(const redisReply& reply, Frame& frame) {
  if (reply.type == REDIS_REPLY_ARRAY) {
    frame.emplace_back("*");
    for (const redisReply* item : std::span(reply.element, reply.elements)) flatten(*item, frame);
  } else if (reply.type == REDIS_REPLY_INTEGER) {
    frame.push_back(":" + std::to_string(reply.integer));
  } else if (reply.type == REDIS_REPLY_NIL) {
    frame.emplace_back("null");
  } else {
    const char mark =
        reply.type == REDIS_REPLY_STRING ? '$' : (reply.type == REDIS_REPLY_STATUS ? '+' : '-');
    frame.push_back(mark + std::string(reply.str, reply.len));
  }
}

/// One client of each. Both calls give all that it has been sent since the last.
class Client {
 public:
  Client(const RedisServer& redis, const std::string& store)
      : session_(store, {}), context_(redis.connect()) {}

  Frames ours(const Words& words) {
    Frames frames;
    if (!words.empty()) {
      flatten(session_.execute(std::vector<std::string_view>(words.begin(), words.end())),
              frames.emplace_back());
    }
    for (;;) {
      const commands::Pushes pushes = session_.subscriptions().take();
      if (pushes.replies.empty()) return frames;
      for (const commands::Reply& reply : pushes.replies) flatten(reply, frames.emplace_back());
    }
  }

  Frames theirs(const Words& words) {
    if (!words.empty()) append_command(context_, words);
    append_command(context_, {"PING", last_word.substr(1)});
    for (Frames frames;;) {
      void* reply = nullptr;
      require(redisGetReply(context_.get(), &reply) == REDIS_OK, "Redis did not reply");
      Frame frame;
      flatten(*static_cast<redisReply*>(reply), frame);
      freeReplyObject(reply);
      if (frame.back() == last_word) return frames;
      frames.push_back(std::move(frame));
    }
  }

 private:
  commands::Session session_;
  Connection context_;
};

// Where Redis goes by the order of a hash table: among channels, and among patterns.
Frames in_order(Frames frames, const Words& words) {
  if (words.size() > 1 && words[1].ends_with("CHANNELS")) std::ranges::sort(frames.at(0));
  if (words.size() == 1 && words[0].ends_with("UNSUBSCRIBE")) {
    Frame names;
    for (const Frame& frame : frames) names.push_back(frame.at(2));
    std::ranges::sort(names);
    for (std::size_t at = 0; at < frames.size(); ++at) frames[at][2] = names[at];
  }
  const auto by_pattern = [](const Frame& one) { return one.size() == 5 && one[1] == "$pmessage"; };
  std::sort(std::ranges::find_if(frames, by_pattern), frames.end());
  return frames;
}

class Chooser {
 public:
  explicit Chooser(std::uint64_t seed) : random_(seed) {}

  std::size_t below(std::size_t limit) { return random_() % limit; }

  Words command(bool may_subscribe) {
    // clang-format off
    switch (below(may_subscribe ? 16 : 32)) {
      case 0: case 1: return with({"SUBSCRIBE"}, false);
      case 2: case 3: case 4: case 5: return with({"PSUBSCRIBE"}, true);
      case 6: return with({"UNSUBSCRIBE"}, false);
      case 7: return with({"PUNSUBSCRIBE"}, true);
      case 8: return with({"PING"}, false);
      case 9: return with({"PUBSUB", "CHANNELS"}, true);
      case 10: return with({"PUBSUB", "NUMSUB"}, false);
      case 11: return below(4) == 0 ? with({"PUBSUB", "NUMPAT"}, false) : Words{"PUBSUB", "NUMPAT"};
      case 12: return with({"SSUBSCRIBE"}, false);
      case 13: return with({"SUNSUBSCRIBE"}, false);
      case 14: return with({"PUBSUB", "SHARDCHANNELS"}, true);
      case 15: return with({"PUBSUB", "SHARDNUMSUB"}, false);
      case 16: return with({"PUBLISH"}, false);
      case 17: return with({"SPUBLISH"}, false);
      case 18: case 19: case 20: case 21: return {"SPUBLISH", name(false), name(false)};
      default: return {"PUBLISH", name(false), name(false)};
    }
    // clang-format on
  }

 private:
  Words with(Words words, bool patterns) {
    for (std::size_t left = below(4); left > 0; --left) words.push_back(name(patterns));
    return words;
  }

  std::string name(bool is_pattern) {
    using namespace std::string_view_literals;
    if (is_pattern && !patterns_.empty() && below(4) == 0)
      return patterns_[below(patterns_.size())];
    std::string_view letters = is_pattern ? "aab***??[[[]]^!--\\c\0\xe9"sv : "aaabbc]^-\\*\0\xe9"sv;
    // Redis orders bytes above 0x7f as its processor's `char` does.
    if (!std::is_signed_v<char>) letters.remove_suffix(1);
    std::string text(below(is_pattern ? 7 : 4), ' ');
    for (char& letter : text) letter = letters[below(letters.size())];
    if (is_pattern) patterns_.push_back(text);
    return text;
  }

  std::mt19937_64 random_;
  Words patterns_;
};

TEST(DifferentialPubSub, RandomClientsGetWhatRedisSends) {
  const std::optional<std::string> program = find_redis_server();
  if (!program) GTEST_SKIP() << "found no redis-server";
  RedisServer redis(*program);
  if (redis.version().first < 8) GTEST_SKIP() << *program << " is too old";
  const ScratchDirectory scratch;
  std::list<Client> clients;
  for (int client = 0; client < 3; ++client) clients.emplace_back(redis, scratch.path() / "s");

  Chooser chooser(choose_seed());
  std::map<std::string, int> seen;
  for (int step = 0; step < (is_soak() ? 200'000 : 16'000); ++step) {
    // The first client mostly publishes, for which it must have no subscriptions.
    Client& actor = *std::next(clients.begin(), chooser.below(3) != 0 ? 0 : 1 + step % 2);
    const bool is_first = &actor == &clients.front();
    const auto check = [&](Client& client, const Words& words) {
      const Frames expected = in_order(client.theirs(words), words);
      for (const Frame& frame : expected)
        ++seen[frame.size() > 2 ? frame[1] : frame[0].substr(0, 2)];
      ASSERT_EQ(in_order(client.ours(words), words), expected)
          << "step " << step << ": " << ::testing::PrintToString(words);
    };
    const Words words = chooser.command(!is_first);
    check(actor, words);
    for (Client& client : clients) check(client, {});
    if (is_first && words[0].ends_with("SUBSCRIBE")) {
      check(actor, {"UNSUBSCRIBE"});
      check(actor, {"PUNSUBSCRIBE"});
      check(actor, {"SUNSUBSCRIBE"});
    }
    if (HasFailure()) return;
  }
  for (const char* kind :
       {"$message", "$pmessage", "$subscribe", "$psubscribe", "$unsubscribe", "$punsubscribe",
        "$smessage", "$ssubscribe", "$sunsubscribe", "$pong", "-E", ":0", ":3"}) {
    EXPECT_GE(seen[kind], 50) << kind;
  }
}

}  // namespace
}  // namespace shmq::test::differential
