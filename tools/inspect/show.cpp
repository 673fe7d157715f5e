// `shmq ls` and `shmq inspect`.
#include <array>

#include "commands/deadlines.hpp"
#include "commands/entries.hpp"
#include "inspect/common.hpp"

namespace shmq::inspect {
namespace {

using commands::Array;
using commands::count_reply;
using commands::id_reply;
using commands::Map;
using commands::Reply;
using std::to_string;

constexpr std::size_t page_width = 80;

Reply time_reply(std::optional<Time> time) {
  return time ? Reply(time->time_since_epoch().count()) : Reply();
}

template <class Items, class Convert>
Reply array_reply(const Items& items, Convert convert) {
  Array array;
  for (const auto& item : items) array.emplace_back(convert(item));
  return array;
}

Reply store_reply(const Observer& observer) {
  const StoreView store = observer.store();
  Map map;
  map.add("path", observer.path().native());
  map.add("state", word_reply(store.awaits_recovery ? "unrecovered" : "ok"));
  map.add("keys", count_reply(store.logs + store.strings));
  map.add("memory_bytes", count_reply(store.memory_bytes));
  map.add("peers", array_reply(store.peers, count_reply));
  map.add("subscribers", count_reply(store.subscribers));
  map.add("mode", mode_text(store.mode));
  map.add("owner", count_reply(store.owner));
  return map;
}

void list_stores(console::Format format, bool names_only) {
  Array replies;
  std::string names;
  Table table({"STORE", ">KEYS", ">MEMORY", ">PEERS", ">SUBSCRIBERS", "MODE", ">OWNER"});
  for (const std::filesystem::path& path : Observer::find_stores()) {
    try {
      const Observer observer = Observer::open(path.native());
      const std::string name = path.filename();
      if (names_only) {
        names += escaped(name, is_unicode_locale()) + '\n';
        replies.emplace_back(name);
      } else if (format == console::Format::json) {
        replies.push_back(store_reply(observer));
      } else {
        const StoreView store = observer.store();
        table.add({shown(name), to_string(store.logs + store.strings),
                   size_text(store.memory_bytes), to_string(store.peers.size()),
                   to_string(store.subscribers), mode_text(store.mode), to_string(store.owner)});
      }
    } catch (const Error&) {  // It has been removed or closed to us since.
    }
  }
  if (format == console::Format::json) return print_json(std::move(replies));
  console::print(stdout, names_only ? names : table.text());
}

// In JSON, each group has these, and each stream their sums.
constexpr std::array group_figures{
    std::pair{"overrun", &GroupView::overrun}, std::pair{"retrying", &GroupView::retrying},
    std::pair{"missed", &GroupView::missed}, std::pair{"dropped", &GroupView::dropped},
    std::pair{"dead_lettered", &GroupView::dead_lettered}};

// Over all of a key's groups.
std::uint64_t sum_of(const KeyView& key, std::uint64_t GroupView::*figure) {
  std::uint64_t sum = 0;
  for (const GroupView& group : key.groups) sum += group.*figure;
  return sum;
}

Map summary_reply(const KeyView& key) {
  Map map;
  map.add("key", key.name);
  map.add("type", word_reply(word_for(key.type)));
  map.add("state", word_reply(state_of(key)));
  map.add("memory_bytes", count_reply(key.memory_bytes));
  if (key.condition == KeyView::Condition::unreadable) map.add("fault", key.fault);
  if (key.condition != KeyView::Condition::sound) return map;
  map.add("length", count_reply(key.length));
  map.add("expires_at_ms", time_reply(key.deadline));
  if (key.type == KeyType::string) return map;
  map.add("capacity", count_reply(key.capacity));
  map.add("used_bytes", count_reply(key.used_bytes));
  map.add("held_bytes", count_reply(key.held_bytes));
  map.add("stranded_allowance_bytes", count_reply(key.stranded_allowance));
  map.add("pinned_bytes", count_reply(key.pinned_bytes));
  map.add("reclaimable_bytes", count_reply(key.reclaimable_bytes));
  map.add("refused", count_reply(key.refused));
  if (key.type != KeyType::stream) return map;
  map.add("policy", word_reply(word_for(key.policy)));
  for (const auto& [name, figure] : group_figures) map.add(name, count_reply(sum_of(key, figure)));
  return map;
}

std::string expiry_text(const KeyView& key) {
  const Time now = commands::time_now();
  return key.deadline ? age_text(*key.deadline - now) : "-";
}

std::string key_table(const std::vector<KeyView>& keys) {
  Table table({"KEY", "TYPE", ">LENGTH", ">MEMORY", ">CAPACITY", ">FILL", ">TTL", "STATE"});
  for (const KeyView& key : keys) {
    const bool is_sound = key.condition == KeyView::Condition::sound;
    const bool is_log = is_sound && key.type != KeyType::string;
    table.add({shown(key.name), std::string(word_for(key.type)),
               is_sound ? to_string(key.length) : "-", size_text(key.memory_bytes),
               is_log ? size_text(key.capacity) : "-",
               is_log ? to_string(fill_percent(key)) + '%' : "-", expiry_text(key),
               std::string(state_of(key))});
  }
  return table.text();
}

Reply consumer_reply(const ConsumerView& consumer) {
  Map map;
  map.add("name", consumer.name);
  map.add("state", word_reply(word_for(consumer.state)));
  map.add("process", consumer.process == 0 ? Reply() : count_reply(consumer.process));
  map.add("pending", count_reply(consumer.pending));
  map.add("idle_ms", age_of(consumer.seen).count());
  return map;
}

Reply group_reply(const GroupView& group) {
  Map oldest;
  if (const auto& entry = group.oldest_pending) {
    oldest.add("id", id_reply(entry->id));
    oldest.add("consumer", entry->consumer ? Reply(*entry->consumer) : Reply());
    oldest.add("age_ms", age_of(entry->delivered).count());
    oldest.add("deliveries", count_reply(entry->deliveries));
    oldest.add("entry_age_ms", age_of(entry->id).count());
    oldest.add("retry_at_ms", time_reply(entry->retry_at));
  }
  Map map;
  map.add("name", group.name);
  map.add("last_delivered_id", id_reply(group.last_delivered_id));
  map.add("lag", count_reply(group.lag));
  map.add("pending", count_reply(group.pending));
  for (const auto& [name, figure] : group_figures) map.add(name, count_reply(group.*figure));
  map.add("retried_letters", count_reply(group.retried_letters));
  map.add("oldest_pending", group.oldest_pending ? Reply(std::move(oldest)) : Reply());
  map.add("consumers", array_reply(group.consumers, consumer_reply));
  return map;
}

Reply segment_reply(const SegmentView& segment) {
  Map map;
  map.add("state", word_reply(word_for(segment.state)));
  map.add("bytes", count_reply(segment.bytes));
  map.add("entries", count_reply(segment.entries));
  map.add("pinned_by", array_reply(segment.pinned_by, count_reply));
  return map;
}

Reply pinner_reply(const Pinner& pinner) {
  Map map;
  map.add("process", count_reply(pinner.process));
  map.add("bytes", count_reply(pinner.bytes));
  map.add("pins", count_reply(pinner.pins));
  return map;
}

Reply shortage_reply(const KeyView& key) {
  if (!key.shortage) return {};
  const Shortage& shortage = *key.shortage;
  Map map;
  map.add("needed_bytes", count_reply(key.next_segment_bytes));
  map.add("free_bytes", count_reply(shortage.free_bytes));
  map.add("store_bytes", count_reply(shortage.store_bytes));
  map.add("other_bytes", count_reply(shortage.other_bytes));
  map.add("largest_file", shortage.largest_file);
  map.add("largest_key", shortage.largest_key ? Reply(*shortage.largest_key) : Reply());
  map.add("largest_bytes", count_reply(shortage.largest_bytes));
  return map;
}

Reply key_reply(const KeyView& key) {
  constexpr std::array causes{"nothing", "policy", "no_group", "unread", "pending", "elements"};
  Map map = summary_reply(key);
  if (key.condition != KeyView::Condition::sound || key.type == KeyType::string) return map;
  map.add("added", count_reply(key.added));
  if (key.type == KeyType::stream) {
    map.add("first_id", key.first_id ? id_reply(*key.first_id) : Reply());
    map.add("last_id", id_reply(key.last_id));
    map.add("scheduled", count_reply(key.scheduled));
    map.add("next_scheduled_ms", time_reply(key.next_scheduled));
    map.add("companion_prefix",
            key.companion_prefix.empty() ? Reply() : Reply(key.companion_prefix));
    map.add("groups", array_reply(key.groups, group_reply));
  }
  map.add("blocked_writers", array_reply(key.blocked_writers, count_reply));
  map.add("sleeping_readers", array_reply(key.sleeping_readers, count_reply));
  Map hold;
  hold.add("cause", word_reply(causes.at(static_cast<std::size_t>(key.hold.cause))));
  const bool by_group =
      key.hold.cause == Hold::Cause::unread || key.hold.cause == Hold::Cause::pending;
  hold.add("group", by_group ? Reply(key.groups.at(key.hold.group).name) : Reply());
  hold.add("text", explain_room(key));
  map.add("room", std::move(hold));
  map.add("pinners", array_reply(key.pinners, pinner_reply));
  map.add("shortage", shortage_reply(key));
  map.add("segments", array_reply(key.segments, segment_reply));
  return map;
}

std::string group_tables(const KeyView& key) {
  Table groups({"GROUP", ">LAG", ">PENDING", ">OLDEST PENDING", "LAST DELIVERED"});
  Table consumers({"CONSUMER", "GROUP", ">PROCESS", "STATE", ">PENDING", ">IDLE"});
  Table troubles({"GROUP", ">RETRYING", ">MISSED", ">DROPPED", ">DEAD-LETTERED"});
  bool has_consumers = false;
  bool has_troubles = false;
  for (const GroupView& group : key.groups) {
    groups.add({shown(group.name), to_string(group.lag), to_string(group.pending),
                group.oldest_pending ? age_text(age_of(group.oldest_pending->delivered)) : "-",
                shmq::to_string(group.last_delivered_id)});
    troubles.add({shown(group.name), to_string(group.retrying),
                  to_string(group.missed + group.overrun), to_string(group.dropped),
                  to_string(group.dead_lettered)});
    has_troubles = has_troubles || group.retrying != 0 || !explain_losses(group).empty();
    for (const ConsumerView& consumer : group.consumers) {
      has_consumers = true;
      consumers.add({shown(consumer.name), shown(group.name),
                     consumer.process == 0 ? "-" : to_string(consumer.process),
                     std::string(word_for(consumer.state)), to_string(consumer.pending),
                     age_text(age_of(consumer.seen))});
    }
  }
  return (key.groups.empty() ? "" : groups.text() + '\n') +
         (has_troubles ? troubles.text() + '\n' : "") +
         (has_consumers ? consumers.text() + '\n' : "");
}

std::string key_text(const KeyView& key) {
  constexpr std::size_t indent = 10;
  std::string text;
  const auto row = [&](std::string_view label, std::string_view value) {
    text.append(fitted(label, indent)).append(value) += '\n';
  };
  const auto paragraph = [&](const std::string& sentences) {
    for (const std::string& line : wrapped(sentences, page_width)) text.append(line) += '\n';
    return text;
  };
  row(word_for(key.type), shown(key.name));
  if (key.condition != KeyView::Condition::sound) return paragraph(explain_condition(key));
  if (key.deadline) row("Expires", "in " + expiry_text(key));
  if (key.type == KeyType::string) {
    row("Length", counted(key.length, "byte", "bytes"));
    return text;
  }
  row("State", state_of(key));
  row("Length", to_string(key.length) + ", of " + to_string(key.added) + " ever added");
  if (key.scheduled != 0) {
    const auto wait = key.next_scheduled.value_or(Time()) - commands::time_now();
    row("Scheduled", counted(key.scheduled, "entry", "entries") + "; the next " +
                         (wait.count() > 0 ? "in " + age_text(wait)
                                           : "is due, and comes with a read once there is room"));
  }
  if (const std::uint64_t letters = sum_of(key, &GroupView::retried_letters))
    row("Retried", counted(letters, "dead letter waits", "dead letters wait") + " for a worker");
  if (!key.companion_prefix.empty())
    row("Uses", "the streams named " + key.companion_prefix + ":*");
  if (key.refused != 0) row("Refused", counted(key.refused, "add", "adds"));
  if (key.type == KeyType::stream) {
    row("IDs", (key.first_id ? shmq::to_string(*key.first_id) + " to " : "the last was ") +
                   shmq::to_string(key.last_id));
    row("Policy", word_for(key.policy));
  }
  row("Capacity", size_text(key.capacity) + ", " + to_string(fill_percent(key)) +
                      "% held; the file takes " + size_text(key.memory_bytes));
  if (key.stranded_allowance != 0)
    row("", "and " + size_text(key.stranded_allowance) + " more for stranded segments");
  row("Asleep", counted(key.sleeping_readers.size(), "reader, ", "readers, ") +
                    counted(key.blocked_writers.size(), "writer", "writers"));
  row("Segments", ring_picture(key, 66));
  row("", ring_legend(key));
  text.append(1, '\n').append(group_tables(key));
  return paragraph(explain_room(key));
}

}  // namespace

console::ExitStatus run_ls(console::Options& options) {
  bool names_only = false;
  const console::Syntax syntax{
      .usage = "[STORE]",
      .description =
          "Lists a store's keys. With no store named here, by --store or by SHMQ_STORE, lists the\n"
          "stores in /dev/shm. FILL is the share of the capacity that an add could not recycle.",
      .operands = {store_operand(options)},
      .options = {{"--names", "", "Only the names, one a line", [&](Word) { names_only = true; }}}};
  if (const auto status = console::parse_subcommand(syntax, options)) return *status;
  if (!options.store_is_named) {
    list_stores(options.format, names_only);
    return console::ExitStatus::success;
  }
  const std::vector<KeyView> keys =
      Observer::open(options.store).keys(names_only ? Detail::sizes : Detail::groups);
  if (options.format == console::Format::json) {
    print_json(names_only ? array_reply(keys, [](const KeyView& key) { return key.name; })
                          : array_reply(keys, summary_reply));
  } else if (names_only) {
    std::string names;
    for (const KeyView& key : keys) names += escaped(key.name, is_unicode_locale()) + '\n';
    console::print(stdout, names);
  } else {
    console::print(stdout, key_table(keys));
  }
  return console::ExitStatus::success;
}

console::ExitStatus run_inspect(console::Options& options) {
  std::string name;
  const console::Syntax syntax{
      .usage = "KEY",
      .description =
          "Shows a key's entries, segments, groups and consumers, and says what holds its room.\n"
          "Start here if a producer is blocked or a group is behind.",
      .operands = {key_operand(name, "A stream, list or string")}};
  if (const auto status = console::parse_subcommand(syntax, options)) return *status;
  const Observer observer = Observer::open(options.store);
  const std::optional<KeyView> key = observer.key(name);
  if (!key) fail_no_key(observer, name);
  console::print(stdout, options.format == console::Format::json
                             ? console::format_json(key_reply(*key))
                             : key_text(*key));
  return key->condition == KeyView::Condition::unreadable ? console::ExitStatus::failure
                                                          : console::ExitStatus::success;
}

}  // namespace shmq::inspect
