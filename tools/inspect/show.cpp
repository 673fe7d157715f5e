// `shmq ls` and `shmq inspect`.
#include <array>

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
  if (key.type == KeyType::stream) map.add("policy", word_reply(word_for(key.policy)));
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
  }
  Map map;
  map.add("name", group.name);
  map.add("last_delivered_id", id_reply(group.last_delivered_id));
  map.add("lag", count_reply(group.lag));
  map.add("pending", count_reply(group.pending));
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

Reply key_reply(const KeyView& key) {
  constexpr std::array causes{"nothing", "policy", "no_group", "unread", "pending", "elements"};
  Map map = summary_reply(key);
  if (key.condition != KeyView::Condition::sound || key.type == KeyType::string) return map;
  map.add("added", count_reply(key.added));
  if (key.type == KeyType::stream) {
    map.add("first_id", key.first_id ? id_reply(*key.first_id) : Reply());
    map.add("last_id", id_reply(key.last_id));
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
  map.add("segments", array_reply(key.segments, segment_reply));
  return map;
}

std::string group_tables(const KeyView& key) {
  Table groups({"GROUP", ">LAG", ">PENDING", ">OLDEST PENDING", "LAST DELIVERED"});
  Table consumers({"CONSUMER", "GROUP", ">PROCESS", "STATE", ">PENDING", ">IDLE"});
  bool has_consumers = false;
  for (const GroupView& group : key.groups) {
    groups.add({shown(group.name), to_string(group.lag), to_string(group.pending),
                group.oldest_pending ? age_text(age_of(group.oldest_pending->delivered)) : "-",
                shmq::to_string(group.last_delivered_id)});
    for (const ConsumerView& consumer : group.consumers) {
      has_consumers = true;
      consumers.add({shown(consumer.name), shown(group.name),
                     consumer.process == 0 ? "-" : to_string(consumer.process),
                     std::string(word_for(consumer.state)), to_string(consumer.pending),
                     age_text(age_of(consumer.seen))});
    }
  }
  return (key.groups.empty() ? "" : groups.text() + '\n') +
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
  row("Length", to_string(key.length) + ", of " + to_string(key.added) + " ever added");
  if (key.type == KeyType::stream) {
    row("IDs", (key.first_id ? shmq::to_string(*key.first_id) + " to " : "the last was ") +
                   shmq::to_string(key.last_id));
    row("Policy", word_for(key.policy));
  }
  row("Capacity", size_text(key.capacity) + ", " + to_string(fill_percent(key)) +
                      "% held; the file takes " + size_text(key.memory_bytes));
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
