// All that the comparison of stream commands allows for: two clocks, and the deliberate differences
// in docs/commands.md that depend on the state of a stream.
#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "commands/arguments.hpp"
#include "differential/generator.hpp"
#include "differential/redis_server.hpp"

namespace shmq::test::differential {

inline std::int64_t clock_ms() { return std::chrono::system_clock::now().time_since_epoch() / 1ms; }

inline std::optional<Id> id_in(const commands::Reply& reply) {
  const auto* const text = std::get_if<commands::Bulk>(&reply);
  if (text == nullptr || text->find('-') == std::string::npos) return std::nullopt;
  return Id::parse(*text);
}

/// With arrays for its maps.
inline commands::Reply as_resp2(commands::Reply reply) {
  if (auto* map = std::get_if<commands::Map>(&reply)) return as_resp2(std::move(map->items));
  if (auto* map = std::get_if<commands::PairMap>(&reply)) return as_resp2(std::move(map->pairs));
  if (auto* const items = std::get_if<commands::Array>(&reply)) {
    for (commands::Reply& item : *items) item = as_resp2(std::move(item));
  }
  return reply;
}

/// For one sequence of commands.
class Allowances {
  using Array = commands::Array;
  using Bulk = commands::Bulk;
  using Integer = commands::Integer;
  using Reply = commands::Reply;

 public:
  Allowances(RedisServer& redis, std::uint64_t seed)
      : redis_(redis), random_(seed), spares_counters_(seed % 4 == 0) {}

  /// Whether the two must agree on this command, as things stand.
  bool admits(const Line& words) {
    if (words.size() < 3) return true;
    if (spares_counters_ && sets_counters(words)) return false;
    if (is(words, "XADD") && (has(words, "IDMP") || has(words, "IDMPAUTO"))) {
      // It takes only `*`, which has one right answer only on a stream that is ahead of the clock.
      const auto last = id_in(figure(redis_.execute({"XINFO", "STREAM", words[1]}), last_id));
      // Past the largest ID it fails, and Redis counts its producer all the same.
      return !has(words, "*") ||
             (last && last->ms > std::uint64_t(clock_ms() + hour_ms) && last != Id::max());
    }
    return !is(words, "XSETID") || !goes_below_removed_entries(words);
  }

  /// Commands for both to run first. Before CLAIM they give the group's pending entries an order
  /// that does not depend on which of them share a millisecond.
  std::vector<Line> preparation(const Line& words) {
    std::vector<Line> lines;
    if (!is(words, "XREADGROUP") || !has(words, "CLAIM")) return lines;
    for (std::size_t at = 1; at + 1 < words.size(); ++at) {
      if (!commands::is_keyword(words[at], "GROUP")) continue;
      for (const std::string& key : std::set(words.begin(), words.end())) {
        if (highest_.contains(key)) spread_out(key, words[at + 1], lines);
      }
    }
    return lines;
  }

  /// Where the replies differ as they may, makes Redis's the same as shmq's. `began_ms` is when the
  /// command went to shmq.
  void even_out(const Line& words, std::int64_t began_ms, const Reply& ours, Reply& theirs) {
    slowest_ms_ = std::max(slowest_ms_, clock_ms() - began_ms + 1);
    if (const auto id = id_in(ours); id && is(words, "XADD")) {
      highest_[words[1]] = std::max(highest_[words[1]], *id);
    }
    if (!ours.failed() && is(words, "RENAME") && highest_.contains(words[1])) {
      highest_[words[2]] = std::max(highest_[words[2]], highest_[words[1]]);
    }
    if (!ours.failed() && !theirs.failed() && is(words, "TIME") &&
        std::abs(microseconds_in(ours) - microseconds_in(theirs)) <= 1000 * slowest_ms_) {
      theirs = ours;
    }
    if (!ours.failed() && sets_counters(words)) counters_were_set_ = true;
    if (is(words, "XPENDING") || is(words, "XREADGROUP") || is(words, "XINFO")) {
      walk(words, ours, theirs);
    }
  }

 private:
  static constexpr std::int64_t hour_ms = 3'600'000;
  static constexpr std::string_view last_id = "last-generated-id";

  static bool is(const Line& words, std::string_view name) {
    return commands::is_keyword(words[0], name);
  }
  static bool has(const Line& words, std::string_view keyword) {
    return std::ranges::any_of(words,
                               [&](const auto& one) { return commands::is_keyword(one, keyword); });
  }
  static std::int64_t microseconds_in(const Reply& time) {
    const auto part = [&](std::size_t at) {
      return std::stoll(std::get<Bulk>(std::get<Array>(time).at(at)));
    };
    return 1'000'000 * part(0) + part(1);
  }
  // After these, Redis's count of entries read no longer follows from the group's place.
  static bool sets_counters(const Line& words) {
    return has(words, "ENTRIESREAD") || has(words, "LASTID") || is(words, "XSETID") ||
           (has(words, "ACKED") && (is(words, "XADD") || is(words, "XTRIM")));
  }

  /// Null if there is none of that name.
  static Reply figure(const Reply& reply, std::string_view name) {
    const auto* const items = std::get_if<Array>(&reply);
    for (std::size_t at = 0; items != nullptr && at + 1 < items->size(); at += 2) {
      const auto* const text = std::get_if<Bulk>(&(*items)[at]);
      if (text != nullptr && *text == name) return (*items)[at + 1];
    }
    return commands::NullBulk{};
  }

  bool goes_below_removed_entries(const Line& words) {
    const std::optional<Id> id = Id::parse(words[2]);
    const auto highest = highest_.find(words[1]);
    if (!id || highest == highest_.end() || *id >= highest->second) return false;
    const Reply info = redis_.execute({"XINFO", "STREAM", words[1]});
    if (info.failed() || id < id_in(figure(info, "max-deleted-entry-id"))) return false;
    const Reply newest = figure(info, "last-entry");
    if (const auto* const entry = std::get_if<Array>(&newest)) return id >= id_in(entry->at(0));
    return std::get<Integer>(figure(info, "groups")) != 0;
  }

  void spread_out(const std::string& key, const std::string& group, std::vector<Line>& lines) {
    Reply listing = redis_.execute({"XPENDING", key, group, "-", "+", "1000"});
    auto* const rows = std::get_if<Array>(&listing);
    if (rows == nullptr || rows->size() < 2) return;
    const std::int64_t now_ms = clock_ms();
    std::vector<std::int64_t> ages(rows->size());
    std::iota(ages.begin(), ages.end(), 1);
    std::ranges::shuffle(ages, random_);
    for (std::size_t at = 0; at < rows->size(); ++at) {
      const auto& row = std::get<Array>((*rows)[at]);
      const auto& id = std::get<Bulk>(row.at(0));
      const Integer idle = std::get<Integer>(row.at(2));
      if (idle < 0) {
        lines.push_back({"XNACK", key, group, "FAIL", "IDS", "1", id});
      } else if (!std::get<Array>(redis_.execute({"XRANGE", key, id, id})).empty()) {
        const std::int64_t time = now_ms - ages[at] - (idle >= hour_ms ? hour_ms : 0);
        lines.push_back({"XCLAIM", key, group, std::get<Bulk>(row.at(1)), "0", id, "JUSTID", "TIME",
                         std::to_string(time)});
      }
    }
  }

  void walk(const Line& words, const Reply& ours, Reply& theirs) {
    const auto* const our = std::get_if<Array>(&ours);
    auto* const their = std::get_if<Array>(&theirs);
    if (our == nullptr || their == nullptr || our->size() != their->size()) return;
    const std::size_t size = our->size();
    if (size >= 3 && id_in(our->front())) {  // A pending entry, which ends in a time and a count.
      even_time((*our)[size - 2], (*their)[size - 2]);
      even_deliveries(our->back(), their->back());
      return;
    }
    for (std::size_t at = 0; at < size; ++at) {
      walk(words, (*our)[at], (*their)[at]);
      const auto* const name = at % 2 == 1 ? std::get_if<Bulk>(&(*our)[at - 1]) : nullptr;
      if (name == nullptr || !is(words, "XINFO")) continue;
      if (*name == "idle" || *name == "inactive" || name->ends_with("-time")) {
        even_time((*our)[at], (*their)[at]);
      } else if (name->starts_with("radix-tree-")) {
        (*their)[at] = Integer{0};
      } else if (*name == "entries-read") {
        if (!can_compare_entries_read(words[2], ours, theirs)) (*their)[at] = (*our)[at];
      } else if (*name == "lag") {
        (*their)[at] = true_lag(words[2], figure(theirs, "last-delivered-id"));
      }
    }
  }

  // An idle time comes from two readings of the clock, each of which Redis took a little later.
  void even_time(const Reply& ours, Reply& theirs) const {
    const auto* const our = std::get_if<Integer>(&ours);
    auto* const their = std::get_if<Integer>(&theirs);
    if (our == nullptr || their == nullptr || *our < 0 || *their < 0) return;
    if (std::abs(*our - *their) <= 2 * slowest_ms_) *their = *our;
  }

  // A count that has been at shmq's limit may have come down a little since.
  static void even_deliveries(const Reply& ours, Reply& theirs) {
    const auto is_huge = [](const Reply& count) {
      return std::holds_alternative<Integer>(count) && std::get<Integer>(count) > 1'000'000;
    };
    if (is_huge(ours) && is_huge(theirs)) theirs = ours;
  }

  // shmq's also counts the removed entries that the group has passed over since its last delivery.
  bool can_compare_entries_read(const std::string& key, const Reply& ours, const Reply& theirs) {
    const Reply figure_read = figure(theirs, "entries-read");
    const auto* const their = std::get_if<Integer>(&figure_read);
    if (counters_were_set_) return false;
    const Reply our_figure = figure(ours, "entries-read");
    // Redis's is null whenever shmq's is, and also where it has lost count.
    if (!std::holds_alternative<Integer>(our_figure)) return true;
    if (their == nullptr) return false;
    const auto our = std::get<Integer>(our_figure);
    const auto added =
        std::get<Integer>(figure(redis_.execute({"XINFO", "STREAM", key}), "entries-added"));
    return our < *their || our + true_lag(key, figure(theirs, "last-delivered-id")) > added;
  }

  // What Redis has yet to deliver, whatever it estimates.
  Integer true_lag(const std::string& key, const Reply& last_delivered) {
    const std::optional<Id> next = id_in(last_delivered).value().next();
    if (!next) return 0;
    return std::ssize(std::get<Array>(redis_.execute({"XRANGE", key, to_string(*next), "+"})));
  }

  RedisServer& redis_;
  std::mt19937_64 random_;
  bool spares_counters_;  // So that some sequences compare entries-read to their end.
  std::int64_t slowest_ms_ = 0;
  std::map<std::string, Id> highest_;  // Of all that were ever added under each key.
  bool counters_were_set_ = false;
};

}  // namespace shmq::test::differential
