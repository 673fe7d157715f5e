// `shmq put`.
#include <shmq/shmq.hpp>

#include "console/input.hpp"
#include "inspect/common.hpp"
#include "inspect/json_entry.hpp"

namespace shmq::inspect {
namespace {

struct PutRequest {
  std::string key;
  std::string field{payload_field};
  Duration timeout = forever;
  std::optional<Duration> delay;
  std::optional<Time> time;
  bool keeps_ids = false;
  bool keeps_going = false;

  [[nodiscard]] bool schedules() const noexcept { return delay || time; }
};

console::Syntax syntax_for(PutRequest& request) {
  return {.usage = "KEY",
          .description =
              "Adds each line of standard input to a stream, or to the right of a list. With "
              "--json each\n"
              "line is an object, whose members become the fields; what tail --json prints goes "
              "back in\n"
              "as it was. It waits while the key is full, and stops at a bad line, which it names.",
          .operands = {key_operand(request.key, "A stream, created if absent; or a list")},
          .options = {
              {"--field", "NAME", "The field that holds a line of text (payload)",
               [&](Word word) { request.field = word; }},
              {"--timeout", "TIME", "Give up after waiting this long for room (never)",
               [&](Word word) { request.timeout = console::parse_duration(word); }},
              {"--delay", "TIME", "Schedule each entry for this long after its line is read",
               [&](Word word) { request.delay = console::parse_duration(word); }},
              {"--at", "DATE",
               "Schedule the entries for this time, local unless it has a zone (2030-01-31T09:30)",
               [&](Word word) {
                 const auto ms = console::parse_date(word);
                 if (!ms)
                   throw std::invalid_argument(
                       "expected a time such as 2030-01-31T09:30:00Z; for a span, use --delay");
                 request.time = Time(std::chrono::milliseconds(*ms));
               }},
              {"--keep-ids", "", "Use the IDs that tail --json printed",
               [&](Word) { request.keeps_ids = true; }},
              {"--keep-going", "", "Name and skip bad lines, and exit with 1 at the end",
               [&](Word) { request.keeps_going = true; }}}};
}

// Lines that have arrived together are added together, which on a disk shares one sync.
class Putter {
 public:
  Putter(const PutRequest& request, const Store& store, console::Format format)
      : request_(request), format_(format) {
    if (request.delay && request.time) throw std::runtime_error("give --delay or --at, not both");
    if (request.schedules() && request.keeps_ids)
      throw std::runtime_error(
          "a scheduled entry gets its ID when it is added, so --keep-ids cannot work");
    if (store.keys().type(request.key) == KeyType::list) {
      if (request.schedules())
        throw std::runtime_error(
            "only a stream can have scheduled entries, and this key is a list");
      if (request.keeps_ids)
        throw std::runtime_error("--keep-ids needs a stream; a list has no IDs");
      list_ = store.list(request.key);
    } else {
      stream_ = store.stream(request.key);
      most_bytes_ = std::min<std::uint64_t>(stream_->info().capacity / 64, 16384);
    }
  }

  void take(console::Line line) {
    ++number_;
    if (line.text.ends_with('\r')) line.text.pop_back();
    if (format_ == console::Format::json &&
        line.text.find_first_not_of(" \t\r") == std::string::npos)
      return;
    constexpr std::size_t overhead = 48;
    if (bytes_ + line.text.size() + overhead > most_bytes_) flush();
    bytes_ += line.text.size() + overhead;
    try {
      waiting_.push_back({number_, parse(std::move(line))});
    } catch (const std::invalid_argument& refusal) {
      flush();
      refuse(number_, refusal.what(), request_.keeps_going);
    }
  }

  void flush() {
    const std::vector<Item> items = std::exchange(waiting_, {});
    bytes_ = 0;
    std::vector<std::vector<Field>> fields(items.size());
    std::vector<Message> messages;
    for (std::size_t index = 0; index < items.size(); ++index) {
      for (const auto& [name, value] : items[index].entry.fields)
        fields[index].push_back({name, value});
      const bool is_raw = fields[index].size() == 1 && fields[index][0].name == payload_field;
      messages.push_back(is_raw ? Message::raw(fields[index][0].value) : Message(fields[index]));
    }
    if (stream_ && items.size() > 1 && !request_.keeps_ids && !request_.schedules()) {
      // Without a wait, each time that the stream filled would count as a refused add.
      const Result<Id> result = stream_->try_add_batch(messages, {.block = quiet_wait()});
      if (result) {
        added_ += items.size();
        last_id_ = result.value;
        return;
      }
      // The entries are there, so they must not be added again.
      if (result.error == Errc::sync_failed)
        refuse(items.front().number, result.error.message(), false);
    }
    for (std::size_t index = 0; index < items.size(); ++index)
      add_alone(items[index], messages[index]);
  }

  [[nodiscard]] console::ExitStatus finish() const {
    if (format_ == console::Format::json) {
      commands::Map map;
      map.add("added", commands::count_reply(added_));
      map.add("skipped", commands::count_reply(skipped_));
      map.add("last_id", last_id_ ? commands::id_reply(*last_id_) : commands::Reply());
      print_json(std::move(map));
    }
    return skipped_ == 0 ? console::ExitStatus::success : console::ExitStatus::failure;
  }

 private:
  struct Item {
    std::uint64_t number = 0;
    OwnedEntry entry;
  };

  [[nodiscard]] OwnedEntry parse(console::Line line) const {
    if (line.too_long) throw std::invalid_argument("it is too long for an entry");
    // Otherwise a whole file whose lines end in CR would become one entry.
    if (!line.is_whole && line.text.find('\r') != std::string::npos) {
      throw std::invalid_argument("it has carriage returns and no LF; end lines with LF or CRLF");
    }
    OwnedEntry entry;
    if (format_ == console::Format::json) entry = parse_json_entry(line.text);
    if (request_.keeps_ids && !entry.id)
      throw std::invalid_argument("--keep-ids needs --json, and lines as tail --json prints them");
    if (format_ == console::Format::text || list_)
      entry.fields = {{request_.field, std::move(line.text)}};
    return entry;
  }

  void add(const Item& item, const Message& message, Duration block) {
    if (list_) return list_->push(Side::right, item.entry.fields[0].second, {.block = block});
    if (request_.delay) return static_cast<void>(stream_->schedule(message, *request_.delay));
    if (request_.time) return static_cast<void>(stream_->schedule(message, *request_.time));
    last_id_ = stream_->add(
        message, {.id = request_.keeps_ids ? item.entry.id : std::nullopt, .block = block});
  }

  [[nodiscard]] Duration quiet_wait() const {
    return std::min<Duration>(request_.timeout, std::chrono::seconds(1));
  }

  // A wait that lasts is explained, once.
  void add_patiently(const Item& item, const Message& message) {
    const Duration quietly = has_explained_ ? request_.timeout : quiet_wait();
    try {
      add(item, message, quietly);
    } catch (const Error& error) {
      if (error.code() != Errc::full || quietly == request_.timeout || request_.schedules()) throw;
      has_explained_ = true;
      const std::string text =
          "line " + std::to_string(item.number) + " is waiting for room: " + error.what();
      commands::Map map;
      map.add("waiting", text);
      console::print(stderr, format_ == console::Format::json
                                 ? console::format_json(std::move(map))
                                 : "shmq put: " + printable(text) + '\n');
      add(item, message, request_.timeout == forever ? forever : request_.timeout - quietly);
    }
  }

  void add_alone(const Item& item, const Message& message) {
    try {
      add_patiently(item, message);
      ++added_;
    } catch (const Error& error) {
      refuse(item.number, error.what(),
             request_.keeps_going &&
                 (error.code() == Errc::too_large || error.code() == Errc::id_too_small));
    }
  }

  void refuse(std::uint64_t number, const std::string& cause, bool skips) {
    const std::string text = "line " + std::to_string(number) + ": " + cause;
    if (!skips)
      throw std::runtime_error(text + " (" + counted(added_, "line was", "lines were") +
                               " added before it)");
    console::print(stderr, commands::Failure{"ERR " + text}, format_);
    ++skipped_;
  }

  const PutRequest& request_;
  console::Format format_;
  std::optional<Stream> stream_;
  std::optional<List> list_;
  std::vector<Item> waiting_;
  std::uint64_t most_bytes_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t number_ = 0;
  std::uint64_t added_ = 0;
  std::uint64_t skipped_ = 0;
  std::optional<Id> last_id_;
  bool has_explained_ = false;
};

}  // namespace

console::ExitStatus run_put(console::Options& options) {
  PutRequest request;
  if (const auto status = console::parse_subcommand(syntax_for(request), options)) return *status;
  Putter putter(request, Store::open(options.store, options.store_options), options.format);
  console::Input input([&] { putter.flush(); });
  while (std::optional<console::Line> line = input.read_line()) putter.take(std::move(*line));
  putter.flush();
  return putter.finish();
}

}  // namespace shmq::inspect
