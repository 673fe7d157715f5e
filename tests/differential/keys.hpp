// What the comparison of commands on keys needs: the events of both sides, and allowances for two
// clocks and for the order of names.
#pragma once

#include "commands/session.hpp"
#include "differential/allowances.hpp"

namespace shmq::test::differential {

/// Subscribes to every key event, on both sides.
class EventWatch {
 public:
  EventWatch(RedisServer& redis, const Store& store)
      : subscriber_(store.subscriber()), context_(redis.connect()) {
    redis.execute({"CONFIG", "SET", "notify-keyspace-events", "AKEnoc"});
    store.keys().set_events("AKEnoc");
    subscriber_.subscribe_pattern("__key*");
    freeReplyObject(redisCommand(context_.get(), "PSUBSCRIBE __key*"));
  }

  /// The channels and payloads since the last call.
  commands::Array ours() {
    commands::Array events;
    for (const Publication event : subscriber_.receive({.count = all})) {
      events.emplace_back(std::string(event.channel) + ' ' + std::string(event.payload));
    }
    return events;
  }

  commands::Array theirs() {
    redisAppendCommand(context_.get(), "PING");
    for (commands::Array events;;) {
      void* next = nullptr;
      if (redisGetReply(context_.get(), &next) != REDIS_OK) throw std::runtime_error("no pong");
      const std::unique_ptr<void, decltype(&freeReplyObject)> owner(next, freeReplyObject);
      const auto& reply = *static_cast<const redisReply*>(next);
      if (reply.elements != 4) return events;
      events.emplace_back(std::string(reply.element[2]->str, reply.element[2]->len) + ' ' +
                          std::string(reply.element[3]->str, reply.element[3]->len));
    }
  }

 private:
  Subscriber subscriber_;
  Connection context_;
};

/// For one sequence of commands.
class KeyAllowances {
  using Array = commands::Array;
  using Bulk = commands::Bulk;
  using Integer = commands::Integer;
  using Reply = commands::Reply;

 public:
  KeyAllowances(RedisServer& redis, commands::Session& session, Store store)
      : redis_(redis), session_(session), store_(std::move(store)) {}

  /// Whether the two must agree on this command, as things stand.
  bool admits(const Line& words) {
    // Redis has more settings.
    if (is(words[0], {"CONFIG"})) return std::ranges::count(words, "*") == 0;
    for (std::size_t at = 2; at < words.size(); ++at) {
      // Redis lets some conditions follow a comparison, and shmq takes only one condition.
      if (is(words[0], {"SET"}) && at > 4 && is(words[at], {"NX", "XX"}) &&
          std::ranges::any_of(words, [](auto& word) {
            return is(word, {"IFEQ", "IFNE"});
          })) {
        return false;
      }
      const bool is_ttl = is(words[0], {"SET", "GETEX"})
                              ? is(words[at - 1], {"EX", "PX"})
                              : at == 2 && is(words[0], {"SETEX", "PSETEX", "EXPIRE", "PEXPIRE"});
      const Integer time = std::strtoll(words[at].c_str(), nullptr, 10);
      if (!is_ttl || time <= 0 || time > INT64_MAX / 1000) continue;
      if (time < 1'000'000) return false;  // It could run out within the sequence.
      if (!is(words[0], {"EXPIRE", "PEXPIRE"}) || words.size() == 3) continue;
      // GT and LT would compare two readings of the clock.
      const Integer left = std::get<Integer>(redis_.execute({"PTTL", words[1]}));
      if (std::abs(left - time * (is(words[0], {"EXPIRE"}) ? 1000 : 1)) < 100'000) return false;
    }
    return true;
  }

  /// Brings replies that differ as they may into one form.
  void even_out(const Line& words, std::int64_t began_ms, Reply& ours, Reply& theirs) {
    slowest_ms_ = std::max(slowest_ms_, clock_ms() - began_ms + 1);
    if (theirs.failed() && is(words[0], {"CONFIG"})) {
      // Redis undoes a failed change from its own text, which after an A lacks n, o and c.
      redis_.execute({"CONFIG", "SET", "notify-keyspace-events", store_.keys().events()});
    }
    if (ours.failed() || theirs.failed()) return;
    if (is(words[0], {"KEYS"})) {
      std::ranges::sort(std::get<Array>(theirs), {},
                        [](auto& name) { return std::get<Bulk>(name); });
    } else if (is(words[0], {"SCAN"})) {
      ours = whole_scan(words, [&](const Line& line) {
        return session_.execute(std::vector<std::string_view>(line.begin(), line.end()));
      });
      theirs = whole_scan(words, [&](const Line& line) { return redis_.execute(line); });
    } else if (is(words[0], {"TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME"})) {
      const Integer our = std::get<Integer>(ours);
      const Integer their = std::get<Integer>(theirs);
      const Integer slack = std::toupper(words[0][0]) == 'P' ? slowest_ms_ : slowest_ms_ / 1000 + 1;
      if (our > 0 && their > 0 && std::abs(our - their) <= slack) theirs = ours;
    }
  }

 private:
  static bool is(std::string_view word, std::initializer_list<std::string_view> keywords) {
    return std::ranges::any_of(keywords, [&](auto one) { return commands::is_keyword(word, one); });
  }

  template <class Execute>
  static Array whole_scan(Line words, Execute execute) {
    std::set<Bulk> names;
    words[1] = "0";
    do {
      const auto page = std::get<Array>(execute(words));
      words[1] = std::get<Bulk>(page.at(0));
      for (const Reply& name : std::get<Array>(page.at(1))) names.insert(std::get<Bulk>(name));
    } while (words[1] != "0");
    return {names.begin(), names.end()};
  }

  RedisServer& redis_;
  commands::Session& session_;
  Store store_;
  std::int64_t slowest_ms_ = 0;
};

}  // namespace shmq::test::differential
