// `shmq create`, `shmq configure` and `shmq sync`: a store's and a stream's settings.
#include <unistd.h>

#include <algorithm>

#include <shmq/maintenance.hpp>
#include <shmq/store.hpp>

#include "inspect/common.hpp"

namespace shmq::inspect {
namespace {

struct Settings {
  std::optional<std::string> key;
  StreamOptions stream;
  std::optional<SyncPolicy> sync;
};

std::string as_keyword(std::string word) {
  for (char& letter : word) {
    letter = letter == '-' || letter == ' '
                 ? '_'
                 : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  word.erase(word.find_last_not_of("_\r\n\t") + 1);
  return word.erase(0, word.find_first_not_of("_\t"));
}

Policy parse_policy(Word word) {
  for (const Policy policy : {Policy::recycle_consumed, Policy::drop_oldest, Policy::keep_all}) {
    if (as_keyword(word) == word_for(policy)) return policy;
  }
  throw std::invalid_argument("expected recycle_consumed, drop_oldest or keep_all");
}

SyncPolicy parse_sync(Word word) {
  if (as_keyword(word) == "always") return SyncPolicy::always();
  if (as_keyword(word) == "never") return SyncPolicy::never();
  try {
    const auto interval =
        std::chrono::ceil<std::chrono::milliseconds>(console::parse_duration(word));
    if (interval.count() > 0 && interval <= std::chrono::hours(24))
      return SyncPolicy::every(interval);
  } catch (const std::invalid_argument&) {  // The remedy below is more to the point.
  }
  throw std::invalid_argument("expected always, never, or an interval from 1ms to 1d");
}

std::uint64_t parse_capacity(Word word) {
  const std::uint64_t bytes = console::parse_size(word);
  if (bytes < limits::min_capacity || bytes > limits::max_capacity) {
    throw std::invalid_argument("expected from 16KiB to 128GiB; a number without a unit is bytes");
  }
  return bytes;
}

std::optional<console::ExitStatus> parse_settings(std::string description, Settings& settings,
                                                  console::Options& options) {
  const console::Syntax syntax{
      .usage = "[KEY]",
      .description = std::move(description),
      .operands = {{"KEY", "", "A stream; without one, only the store",
                    [&](Word word) { settings.key = word; }, true}},
      .options = {
          {"--capacity", "SIZE", "The stream's, such as 64MiB or 1g; all units are powers of 1024",
           [&](Word word) { settings.stream.capacity = parse_capacity(word); }},
          {"--policy", "POLICY", "When it is full: recycle_consumed, drop_oldest or keep_all",
           [&](Word word) { settings.stream.policy = parse_policy(word); }},
          {"--sync", "WHEN", "For a store on a disk: always, never, or an interval such as 100ms",
           [&](Word word) { settings.sync = parse_sync(word); }}}};
  if (const auto status = console::parse_subcommand(syntax, options)) return status;
  if (settings.key || (!settings.stream.capacity && !settings.stream.policy)) return std::nullopt;
  console::print(stderr, "--capacity and --policy belong to a stream; name its KEY\n");
  return console::ExitStatus::usage;
}

void report(const Store& store, const std::optional<Stream>& stream, const Settings& settings,
            console::Format format) {
  const StoreView view = Observer::open(store.path().native()).store();
  commands::Map map;
  map.add("store", store.path().native());
  map.add("mode", mode_text(view.mode));
  map.add("sync", view.sync ? commands::Reply(word_for(*view.sync)) : commands::Reply());
  std::string text =
      "store " + shown(store.path().native()) + ": mode " + mode_text(view.mode) + ", ";
  if (view.sync) {
    text += "sync " + word_for(*view.sync) + '\n';
  } else {
    text += settings.sync ? "in memory, so --sync has no effect\n" : "in memory\n";
  }
  if (stream) {
    const StreamInfo info = stream->info();
    map.add("key", stream->name());
    map.add("capacity", commands::count_reply(info.capacity));
    map.add("policy", word_reply(word_for(info.policy)));
    text.append("stream " + shown(stream->name()) + ": capacity " + size_text(info.capacity) +
                ", policy ")
        .append(word_for(info.policy)) += '\n';
  }
  console::print(stdout,
                 format == console::Format::json ? console::format_json(std::move(map)) : text);
}

bool has_mode(const Store& store, const console::Options& options) {
  constexpr unsigned read_and_write = 0666;
  return Observer::open(store.path().native()).store().mode ==
         (options.store_options.mode & read_and_write);
}

}  // namespace

console::ExitStatus run_create(console::Options& options) {
  Settings settings;
  if (const auto status =
          parse_settings("Creates a store, and a stream in it. If they exist with these settings "
                         "it does nothing;\n"
                         "if with others it fails, and configure is the way to change them.",
                         settings, options)) {
    return *status;
  }
  options.store_options.sync = settings.sync;
  const Store store = Store::open(options.store, options.store_options);
  if (options.mode_is_given && !has_mode(store, options)) {
    throw std::runtime_error(
        "the store exists with another mode; change it with shmq configure --mode");
  }
  const std::optional<SyncPolicy> sync = Observer::open(options.store).store().sync;
  if (settings.sync && sync && word_for(*sync) != word_for(*settings.sync)) {
    throw std::runtime_error("the store exists with the sync policy " + word_for(*sync) +
                             "; change it with shmq configure --sync");
  }
  std::optional<Stream> stream = settings.key ? store.find_stream(*settings.key) : std::nullopt;
  if (settings.key && !stream) stream = store.stream(*settings.key, settings.stream);
  const StreamInfo info = stream ? stream->info() : StreamInfo();
  if (settings.stream.capacity.value_or(info.capacity) != info.capacity ||
      settings.stream.policy.value_or(info.policy) != info.policy) {
    throw std::runtime_error(
        "stream " + in_quotes(*settings.key) + " exists with capacity " + size_text(info.capacity) +
        " and policy " + std::string(word_for(info.policy)) + "; change it with shmq configure");
  }
  report(store, stream, settings, options.format);
  return console::ExitStatus::success;
}

console::ExitStatus run_configure(console::Options& options) {
  Settings settings;
  if (const auto status = parse_settings(
          "Changes a stream's capacity and policy, and a store's --mode, --group and --sync, at "
          "once\n"
          "for every process. Prints the settings; with no option, that is all it does.",
          settings, options)) {
    return *status;
  }
  const Observer observer = Observer::open(options.store);
  const Store store = Store::open(options.store, options.store_options);
  const std::optional<Stream> stream =
      settings.key ? store.find_stream(*settings.key) : std::nullopt;
  if (settings.key && !stream) fail_no_key(observer, *settings.key);
  // Others than the owner give --mode only to be let in.
  const bool is_own = observer.store().owner == ::geteuid();
  if (options.store_options.group ||
      (options.mode_is_given && (is_own || !has_mode(store, options)))) {
    if (!options.mode_is_given) options.store_options.mode = observer.store().mode;
    set_store_access(options.store, options.store_options);
  }
  if (settings.sync) store.set_sync_policy(*settings.sync);
  if (settings.stream.capacity) stream->set_capacity(*settings.stream.capacity);
  if (settings.stream.policy) stream->set_policy(*settings.stream.policy);
  report(store, stream, settings, options.format);
  return console::ExitStatus::success;
}

console::ExitStatus run_sync(console::Options& options) {
  Settings settings;
  bool only_shows = false;
  const console::Syntax syntax{
      .usage = "[STORE]",
      .description = "Returns once all that any process has written is on the store's disk.",
      .operands = {store_operand(options)},
      .options = {
          {"--set", "WHEN", "Also choose the policy: always, never, or an interval such as 50ms",
           [&](Word word) { settings.sync = parse_sync(word); }},
          {"--show", "", "Only print the policy", [&](Word) { only_shows = true; }}}};
  if (const auto status = console::parse_subcommand(syntax, options)) return *status;
  if (only_shows && settings.sync) {
    console::print(stderr, "choose one of --set and --show\n");
    return console::ExitStatus::usage;
  }
  const std::optional<SyncPolicy> policy = Observer::open(options.store).store().sync;
  if (!only_shows) {
    const Store store = Store::open(options.store, options.store_options);
    if (!store.is_durable()) {
      throw std::runtime_error("the store " + in_quotes(store.path().native()) +
                               " is in memory, so it has no disk to sync; keep it in a directory "
                               "on one, or save a snapshot");
    }
    if (settings.sync) {
      store.set_sync_policy(*settings.sync);
    } else {
      store.sync();
    }
  } else if (options.format == console::Format::json) {
    commands::Map map;
    map.add("sync", policy ? commands::Reply(word_for(*policy)) : commands::Reply());
    print_json(std::move(map));
  } else {
    console::print(stdout, (policy ? word_for(*policy) : "in memory") + '\n');
  }
  return console::ExitStatus::success;
}

}  // namespace shmq::inspect
