#include "snapshot/grammar.hpp"

#include <shmq/entry.hpp>
#include <shmq/keys.hpp>

#include "format/key_events.hpp"
#include "snapshot/coding.hpp"

namespace shmq::snapshot {
namespace {

constexpr const char* out_of_order = "its records are out of order";

void check_key(Bytes name, Number deadline) {
  require(name.size() <= limits::stream_name_bytes, "a key's name is too long");
  require(deadline <= INT64_MAX, "a deadline is impossible");
}

}  // namespace

void Grammar::accept(const Record& record) {
  std::visit([this](const auto& one) { check(one); }, record);
}

void Grammar::advance(Stage earliest, Stage next) {
  require(stage_ >= earliest && stage_ <= next, out_of_order);
  stage_ = next;
}

void Grammar::end_key() {
  require(stage_ != Stage::unopened && stage_ != Stage::closed, out_of_order);
  require(stage_ != Stage::empty_list, "a list has no elements");
}

void Grammar::begin_log(const LogKey& key, Stage next) {
  end_key();
  require(stage_ != Stage::strings, out_of_order);
  check_key(key.name, key.deadline);
  require(key.capacity >= limits::min_capacity && key.capacity <= limits::max_capacity &&
              key.capacity_chosen <= Chosen::by_setter,
          "a capacity is impossible");
  require(!has_log(key.name), "two keys have one name");
  log_names_.emplace(key.name);
  stage_ = next;
}

void Grammar::take_group(Number group) {
  require(group >= stream_.next_group && group < stream_.groups.size(),
          "a group is unknown, or named twice");
  stream_.next_group = group + 1;
}

void Grammar::check(const Opening& opening) {
  require(stage_ == Stage::unopened, out_of_order);
  require(opening.saved_ms <= max_ms, "its time is impossible");
  for (const char letter : opening.events) {
    require(letter == 'A' || format::event_letters.find(letter) != Bytes::npos,
            "a class of key events is unknown");
  }
  summary_.saved_at = Time(std::chrono::milliseconds(opening.saved_ms));
  stage_ = Stage::between_keys;
}

void Grammar::check(const StreamKey& stream) {
  begin_log(stream.key, Stage::tokens);
  require(stream.policy <= static_cast<Number>(Policy::keep_all) &&
              stream.policy_chosen <= Chosen::by_setter,
          "a policy is unknown");
  require(is_possible_token_window(stream.token_seconds, stream.tokens_per_producer),
          "a token window is impossible");
  stream_ = {};
  stream_.last_id = stream.last_id;
  ++summary_.streams;
}

void Grammar::check(const SavedCompanions& /*companions*/) {
  advance(Stage::tokens, Stage::tokens);
}

// A token's ID may be above the stream's last, which can be lowered once the entry has gone.
void Grammar::check(const SavedToken& token) {
  advance(Stage::tokens, Stage::tokens);
  require(token.count <= max_token_count && token.end_ms <= max_ms, "a token is impossible");
}

void Grammar::check(const SavedGroup& group) {
  advance(Stage::tokens, Stage::groups);
  require(stream_.groups.size() < limits::groups_per_stream, "a stream has too many groups");
  require(group.name.size() <= limits::group_name_bytes, "a group's name is too long");
  require(stream_.groups.emplace(group.name).second, "two groups have one name");
  stream_.consumers.emplace_back();
}

void Grammar::check(const SavedConsumer& consumer) {
  require(stage_ == Stage::groups || stage_ == Stage::entries, out_of_order);
  require(consumer.group < stream_.groups.size(), "a consumer's group is unknown");
  Names& names = stream_.consumers[consumer.group];
  require(names.size() < limits::consumers_per_group, "a group has too many consumers");
  require(consumer.name.size() <= limits::consumer_name_bytes, "a consumer's name is too long");
  require(consumer.is_held <= 1 && consumer.seen_ms <= max_ms && consumer.active_ms <= max_ms,
          "a consumer is impossible");
  require(names.emplace(consumer.name).second, "two consumers have one name");
}

void Grammar::check(const SavedEntry& entry) {
  advance(Stage::tokens, Stage::entries);
  require(entry.id > stream_.previous && entry.id <= stream_.last_id, "an ID is out of order");
  require(entry.body.size() <= limits::entry_bytes, "an entry is too large");
  require(entry.alignment_class() <= format::RecordAlignment::max, "an entry is of no known kind");
  if (entry.form() == SavedEntry::fields) {
    Bytes rest = entry.body;
    do {
      take_bytes(rest);
      take_bytes(rest);
    } while (!rest.empty());
  } else {
    require(
        entry.form() == SavedEntry::raw || (entry.kind == SavedEntry::gone && entry.body.empty()),
        "an entry is of no known kind");
  }
  stream_.previous = entry.id;
  stream_.next_group = 0;
  ++stream_.entries;
  if (entry.kind != SavedEntry::gone) ++summary_.entries;
}

void Grammar::check(const SavedPending& pending) {
  advance(Stage::entries, Stage::entries);
  take_group(pending.group);
  require(
      pending.owner == SavedPending::deferred ||
          pending.owner < SavedPending::first_consumer + stream_.consumers[pending.group].size(),
      "a pending entry's consumer is unknown");
  require(pending.time_ms <= max_ms && pending.deliveries <= Entry::max_deliveries,
          "a pending entry is impossible");
}

void Grammar::check(const GroupPlace& place) {
  if (stage_ != Stage::places) stream_.next_group = 0;
  advance(Stage::groups, Stage::places);
  take_group(place.group);
  require(place.passed <= stream_.entries, "a group is past its stream's end");
}

void Grammar::check(const ListKey& list) {
  begin_log(list.key, Stage::empty_list);
  ++summary_.lists;
}

void Grammar::check(const SavedElement& element) {
  advance(Stage::empty_list, Stage::list);
  require(element.bytes.size() <= limits::entry_bytes, "an element is too large");
  ++summary_.elements;
}

void Grammar::check(const StringKey& string) {
  end_key();
  check_key(string.name, string.deadline);
  require(string.value.size() <= limits::string_bytes, "a string is too large");
  require(!has_log(string.name), "two keys have one name");
  ++summary_.strings;
  stage_ = Stage::strings;
}

void Grammar::check(const Closing& closing) {
  end_key();
  require(closing.keys == keys(), "its keys are miscounted");
  stage_ = Stage::closed;
}

}  // namespace shmq::snapshot
