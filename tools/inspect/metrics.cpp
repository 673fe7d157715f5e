// `shmq metrics`: Prometheus's text format.
#include <algorithm>
#include <map>

#include "inspect/common.hpp"

namespace shmq::inspect {
namespace {

using Labels = std::vector<std::pair<std::string_view, std::string_view>>;

Labels operator+(Labels labels, Labels::value_type more) {
  labels.push_back(more);
  return labels;
}

// Samples arrive key by key, and the format wants them metric by metric.
class Exposition {
 public:
  explicit Exposition(console::Format format) : format_(format) {}

  void add(std::string_view name, std::string_view help, const Labels& labels,
           std::uint64_t value) {
    Family& family = families_[name];
    family.help = help;
    if (format_ == console::Format::json) {
      commands::Map named;
      for (const auto& [label, bytes] : labels) named.add(label, commands::Bulk(bytes));
      commands::Map sample;
      sample.add("labels", std::move(named));
      sample.add("value", commands::count_reply(value));
      family.samples.emplace_back(std::move(sample));
      return;
    }
    family.text += name;
    char separator = '{';
    for (const auto& [label, bytes] : labels) {
      family.text.append(1, std::exchange(separator, ',')).append(label).append("=\"");
      for (const char byte : escaped(bytes, true)) {
        if (byte == '"' || byte == '\\') family.text += '\\';
        family.text += byte;
      }
      family.text += '"';
    }
    family.text.append("} ").append(std::to_string(value)) += '\n';
  }

  std::string text() && {
    std::string text;
    commands::Map all;
    for (auto& [name, family] : families_) {
      all.add(name, std::move(family.samples));
      text.append("# HELP ").append(name).append(" ").append(family.help);
      text.append("\n# TYPE ")
          .append(name)
          .append(name.ends_with("_total") ? " counter\n" : " gauge\n");
      text += family.text;
    }
    return format_ == console::Format::json ? console::format_json(std::move(all)) : text;
  }

 private:
  struct Family {
    std::string_view help;
    std::string text;
    commands::Array samples;
  };

  console::Format format_;
  std::map<std::string_view, Family> families_;
};

std::uint64_t whole_seconds(std::chrono::milliseconds age) {
  return static_cast<std::uint64_t>(age.count() / 1000);
}

// Consumers are counted and not named, since workers take a new name each run.
void add_group(Exposition& out, const Labels& labels, const GroupView& group) {
  using State = ConsumerView::State;
  const auto& oldest = group.oldest_pending;
  out.add("shmq_group_lag", "Entries that the group has yet to read.", labels, group.lag);
  out.add("shmq_group_pending", "Entries delivered and not acknowledged.", labels, group.pending);
  out.add("shmq_group_oldest_pending_age_seconds",
          "Since the pending entry with the lowest ID was last delivered, or added if it waits for "
          "a retry.",
          labels, oldest ? whole_seconds(age_of(oldest->delivered)) : 0);
  out.add("shmq_group_oldest_pending_entry_age_seconds",
          "Since the pending entry with the lowest ID was added, by that ID.", labels,
          oldest ? whole_seconds(age_of(oldest->id)) : 0);
  out.add("shmq_group_retrying", "Pending entries that wait for a retry.", labels, group.retrying);
  out.add("shmq_group_overrun", "Entries that are gone unread, and not yet counted as missed.",
          labels, group.overrun);
  out.add("shmq_group_read_total", "Entries that the group has read or passed over, each once.",
          labels, group.furthest_position);
  out.add("shmq_group_missed_total", "Entries that were gone when the group came to read them.",
          labels, group.missed);
  out.add("shmq_group_dropped_total", "Entries that were recycled while pending.", labels,
          group.dropped);
  out.add("shmq_group_dead_lettered_total", "Entries that workers have given up on.", labels,
          group.dead_lettered);
  std::uint64_t stranded = 0;
  for (const ConsumerView& consumer : group.consumers)
    stranded += consumer.state == State::dead ? consumer.pending : 0;
  out.add("shmq_group_pending_with_dead", "Pending entries whose consumer is dead.", labels,
          stranded);
  for (const State state : {State::alive, State::asleep, State::dead, State::unused}) {
    out.add("shmq_group_consumers", "Consumers in each state.",
            labels + Labels::value_type("state", word_for(state)),
            static_cast<std::uint64_t>(
                std::ranges::count(group.consumers, state, &ConsumerView::state)));
  }
}

void add_key(Exposition& out, const Labels& of_store, const KeyView& key) {
  const Labels named = of_store + Labels::value_type("key", key.name);
  const Labels labels = named + Labels::value_type("type", word_for(key.type));
  out.add("shmq_key_length", "Entries or elements.", labels, key.length);
  out.add("shmq_key_added_total", "Entries or elements ever added.", labels, key.added);
  out.add("shmq_key_memory_bytes", "All that the key's file takes.", labels, key.memory_bytes);
  out.add("shmq_key_capacity_bytes", "The limit on its segments.", labels, key.capacity);
  out.add("shmq_key_used_bytes", "Its live segments.", labels, key.used_bytes);
  out.add("shmq_key_held_bytes", "Its segments that an add could not recycle.", labels,
          key.held_bytes);
  out.add("shmq_key_stranded_allowance_bytes", "How far its segments may exceed the capacity.",
          labels, key.stranded_allowance);
  out.add("shmq_key_pinned_bytes", "What batches and reservations keep beyond its live segments.",
          labels, key.pinned_bytes);
  out.add("shmq_key_reclaimable_bytes", "What it would give up if the file system were full.",
          labels, key.reclaimable_bytes);
  out.add("shmq_key_refused_total", "Writes that failed for lack of room, memory or space.", labels,
          key.refused);
  out.add("shmq_key_full", "1 if an add would find no room, whatever the cause.", labels,
          key.is_full ? 1 : 0);
  for (const Refusal cause : {Refusal::full, Refusal::pinned, Refusal::no_space}) {
    out.add("shmq_key_refusing", "1 if an add would fail or wait for this cause.",
            labels + Labels::value_type("cause", word_for(cause)), key.refusal == cause ? 1 : 0);
  }
  out.add("shmq_key_blocked_writers", "Threads that wait for room.", labels,
          key.blocked_writers.size());
  out.add("shmq_key_sleeping_readers", "Threads that wait for entries.", labels,
          key.sleeping_readers.size());
  for (const GroupView& group : key.groups)
    add_group(out, named + Labels::value_type("group", group.name), group);
}

std::string gather(const Observer& observer, console::Format format) {
  using Condition = KeyView::Condition;
  const StoreView store = observer.store();
  const std::vector<KeyView> keys = observer.logs(Detail::groups);
  const auto in = [&](Condition condition) {
    return static_cast<std::uint64_t>(std::ranges::count(keys, condition, &KeyView::condition));
  };
  const Labels labels{{"store", observer.path().native()}};
  Exposition out(format);
  out.add("shmq_store_peers", "Attachments of living processes.", labels, store.peers.size());
  out.add("shmq_store_subscribers", "Living subscribers.", labels, store.subscribers);
  out.add("shmq_store_strings", "Keys that are strings.", labels, store.strings);
  out.add("shmq_store_memory_bytes", "All that the store's files take.", labels,
          store.memory_bytes);
  out.add("shmq_store_free_bytes", "Left in the store's file system.", labels, store.free_bytes);
  out.add("shmq_store_background_failures_total", "Failures that no call could report.", labels,
          store.background_failures);
  out.add("shmq_store_unreadable_keys", "Streams and lists that cannot be read.", labels,
          in(Condition::unreadable));
  out.add("shmq_store_unrecovered_keys", "Streams and lists that await recovery.", labels,
          in(Condition::awaits_recovery));
  for (const KeyView& key : keys) {
    if (key.condition == Condition::sound) add_key(out, labels, key);
  }
  return std::move(out).text();
}

}  // namespace

console::ExitStatus run_metrics(console::Options& options) {
  const console::Syntax syntax{
      .usage = "[STORE]",
      .description =
          "Prints the figures of a store, its keys and its groups in Prometheus's text format,\n"
          "for instance for node_exporter's textfile collector.",
      .operands = {store_operand(options)}};
  if (const auto status = console::parse_subcommand(syntax, options)) return *status;
  console::print(stdout, gather(Observer::open(options.store), options.format));
  return console::ExitStatus::success;
}

}  // namespace shmq::inspect
