#include "handles.hpp"

namespace shmq::python {
namespace {

using MaybeId = std::optional<AnyId>;
using MaybeText = std::optional<std::string_view>;

std::pair<std::vector<Message>, std::size_t> messages_of(const nb::tuple& items,
                                                         std::vector<Content>& contents) {
  std::pair<std::vector<Message>, std::size_t> result;
  contents = std::vector<Content>(items.size());
  result.first.reserve(items.size());
  for (const nb::handle item : items) {
    Content& content = contents[result.first.size()];
    content.assign(item);
    result.first.push_back(content.message());
    result.second += content.size();
  }
  return result;
}

// Only a reservation can ask for an alignment.
Id forward(const Stream& stream, const Content& entry, const AddOptions& options) {
  const Message message = entry.message();
  std::span<const Field> fields = message.fields();
  std::span<const std::byte> payload = message.payload();
  if (!message.is_raw()) {
    if (fields.size() < 2 || fields.back().name != payload_field)
      return stream.add(message, options);
    payload = std::as_bytes(std::span(fields.back().value));
    fields = fields.first(fields.size() - 1);
  }
  // Reserving can drop entries or wait. A plain add refuses an ID before it does either.
  if (options.if_last_id && *options.if_last_id != stream.last_id())
    return stream.add(message, {.if_last_id = Id::max()});  // No add can follow that ID.
  if (options.id && *options.id <= stream.last_id()) return stream.add(message, options);
  Reservation room = stream.reserve(payload.size(), {.fields = {fields.begin(), fields.end()},
                                                     .align = entry.alignment(),
                                                     .max_length = options.max_length,
                                                     .min_id = options.min_id,
                                                     .block = options.block});
  std::ranges::copy(payload, room.bytes().begin());
  return room.commit(options);
}

Id add_one(const PyStream& self, const Content& content, const AddOptions& options) {
  const auto add = [&] {
    if (content.alignment() == payload_alignment || !options.token.producer.empty())
      return self.stream.add(content.message(), options);
    return forward(self.stream, content, options);
  };
  const bool is_slow = self.origin.is_durable || content.size() >= long_copy_bytes;
  // An add in memory takes no lock, so without `block` it can do without a Call.
  return is_slow || options.block > Duration::zero() ? run(is_slow, add) : add();
}

std::optional<Id> add_many(const PyStream& self, const nb::typed<nb::iterable, Content>& items,
                           const AddOptions& options) {
  std::vector<Content> contents;
  const auto messages = messages_of(nb::borrow<nb::tuple>(tuple_of(items)), contents);
  if (contents.empty()) return std::nullopt;
  return run(self.origin.is_durable || messages.second >= long_copy_bytes,
             [&] { return self.stream.add_batch(messages.first, options); });
}

template <class What, auto Add>
void bind_add(nb::class_<PyStream>& type, const char* name, const nb::arg& what, const char* doc) {
  type.def(
      name,
      [](const PyStream& self, const What& content, const MaybeId& id, const MaybeId& if_last_id,
         MaybeText producer, MaybeText token, MaybeMaxLength max_length, const MaybeId& min_id,
         Duration block) {
        return Add(self, content,
                   {.id = plain(id),
                    .if_last_id = plain(if_last_id),
                    .token = {producer.value_or(""), token.value_or("")},
                    .max_length = max_length,
                    .min_id = plain(min_id),
                    .block = block});
      },
      what, nb::kw_only(), "id"_a = nb::none(), "if_last_id"_a = nb::none(),
      "producer"_a = nb::none(), "token"_a = nb::none(), "max_length"_a = nb::none(),
      "min_id"_a = nb::none(), "block"_a = 0.0, doc);
}

template <Batch (Stream::*Read)(const Range&) const>
PyBatch read_range(const PyStream& self, const MaybeId& first, const MaybeId& last,
                   MaybeCount count) {
  const Range range{plain(first).value_or(Id::min()), plain(last).value_or(Id::max()),
                    count.value_or(all)};
  return {run(range.count > 1000, [&] { return (self.stream.*Read)(range); }),
          self.origin.identity};
}

void bind_scheduling(nb::module_& module, nb::class_<PyStream>& type) {
  bind_record<ScheduleTicket>(module, "ScheduleTicket",
                              "Names a scheduled entry to `Stream.cancel` in any process.")
      .def(
          "__init__",
          [](ScheduleTicket* self, AnyId id, Integer<std::uint8_t, "tier"> tier,
             Unsigned<"stream"> stream) {
            new (self) ScheduleTicket{id, tier, stream};
          },
          "id"_a, "tier"_a, "stream"_a)
      .def_ro("id", &ScheduleTicket::id)
      .def_ro("tier", &ScheduleTicket::tier)
      .def_ro("stream", &ScheduleTicket::stream)
      .def("__reduce__", [](const ScheduleTicket& self) {
        return nb::typed<nb::tuple, nb::any, nb::ellipsis>(nb::make_tuple(
            nb::type<ScheduleTicket>(), nb::make_tuple(Id(self.id), self.tier, self.stream)));
      });
  type.def(
          "schedule",
          [](const PyStream& self, const Content& content, std::optional<Duration> delay,
             std::optional<Time> at) {
            if (delay.has_value() == at.has_value()) throw nb::type_error("give `delay` or `at`");
            const Call call;
            return delay ? self.stream.schedule(content.message(), *delay)
                         : self.stream.schedule(content.message(), at.value_or(Time()));
          },
          "message"_a, "delay"_a = nb::none(), nb::kw_only(), "at"_a = nb::none(),
          "Adds the entry once its time has come, exactly once, even if this process has gone.")
      .def(
          "cancel",
          [](const PyStream& self, const ScheduleTicket& ticket) {
            return self.stream.cancel(ticket);
          },
          "ticket"_a, WithoutGil(), "True if the scheduled entry will now never be added.");
}

void bind_upkeep(nb::module_& module, nb::class_<PyStream>& type) {
  bind_record<StreamInfo>(module, "StreamInfo", "A stream's figures at one moment.")
      .def_ro("length", &StreamInfo::length)
      .def_ro("entries_added", &StreamInfo::entries_added)
      .def_ro("last_id", &StreamInfo::last_id)
      .def_ro("capacity", &StreamInfo::capacity)
      .def_ro("policy", &StreamInfo::policy)
      .def_ro("used_bytes", &StreamInfo::used_bytes)
      .def_ro("memory_bytes", &StreamInfo::memory_bytes);
  type.def(
          "info", [](const PyStream& self) { return self.stream.info(); }, WithoutGil())
      .def(
          "trim",
          [](const PyStream& self, MaybeMaxLength max_length, const MaybeId& min_id) {
            if (!max_length && !min_id) throw nb::type_error("give `max_length` or `min_id`");
            return self.stream.trim({.max_length = max_length, .min_id = plain(min_id)});
          },
          nb::kw_only(), "max_length"_a = nb::none(), "min_id"_a = nb::none(), WithoutGil(),
          "Removes the oldest entries, consumed or not, and returns how many.")
      .def(
          "remove", [](const PyStream& self, AnyId id) { return self.stream.remove(id); }, "id"_a,
          WithoutGil(), "Removes one entry. False if there was none.")
      .def(
          "set_capacity",
          [](const PyStream& self, Unsigned<"capacity"> bytes) { self.stream.set_capacity(bytes); },
          "capacity"_a, WithoutGil(), "In bytes. It takes effect at once for all processes.")
      .def(
          "set_policy", [](const PyStream& self, Policy policy) { self.stream.set_policy(policy); },
          "policy"_a, WithoutGil())
      .def(
          "prefault",
          [](const PyStream& self, Unsigned<"entry_bytes"> bytes) { self.stream.prefault(bytes); },
          "entry_bytes"_a = 64, WithoutGil(),
          "Takes the memory for the whole capacity now, so that the first lap is not slower.")
      .def(
          "sync", [](const PyStream& self) { self.stream.sync(); }, WithoutGil(),
          "Waits until the stream and its groups are on the disk.")
      .def(
          "destroy", [](const PyStream& self) { self.stream.destroy(); }, WithoutGil(),
          "Deletes the stream with its groups. Entries that have been read stay valid.")
      .def(
          "group_names", [](const PyStream& self) { return self.stream.group_names(); },
          WithoutGil())
      .def(
          "destroy_group",
          [](const PyStream& self, std::string_view name) {
            return self.stream.destroy_group(name);
          },
          "name"_a, WithoutGil(), "False if there was none.")
      .def(
          "_group",
          [](const PyStream& self, std::string_view name, Start start) {
            return PyGroup{self.stream.group(name, start), self.origin};
          },
          WithoutGil())
      .def(
          "_find_group",
          [](const PyStream& self, std::string_view name) {
            const std::optional<Group> found = self.stream.find_group(name);
            return found ? std::optional(PyGroup{*found, self.origin}) : std::nullopt;
          },
          WithoutGil());
}

void bind_reader(nb::module_& module) {
  nb::class_<PyReader> type(module, "ReaderBase");
  add_closing(type);
  type.def(
          "__init__",
          [](PyReader* self, const PyStream& of, Start start) {
            new (self) PyReader{Exclusive(run([&] { return of.stream.reader(start); })), of.origin};
          })
      .def(
          "read",
          [](PyReader& self, Count count, Duration block, Duration spin) {
            const auto reader = self.use();
            const ReadOptions options{count, block, self.stop(block), spin};
            Batch batch = run(self.origin.is_durable, [&] { return reader->read(options); });
            self.missed += batch.missed();
            return PyBatch(std::move(batch), self.origin.identity);
          },
          "count"_a = 64, "block"_a = 0.0, nb::kw_only(), "spin"_a = default_spin,
          "Up to `count` entries. Waits up to `block` seconds for the first, and polls for `spin` "
          "of those before it sleeps.")
      .def(
          "seek",
          [](PyReader& self, Start start) {
            const auto reader = self.use();
            run([&] { reader->seek(start); });
          },
          "start"_a, "Moves to a start such as `Stream.reader` takes.")
      .def(
          "skip_to_newest",
          [](PyReader& self) {
            const auto reader = self.use();
            return run([&] { return reader->skip_to_newest(); });
          },
          "Passes over all but the newest entry, and returns how many that was.")
      .def_prop_ro(
          "position", [](PyReader& self) { return self.use()->position(); },
          "The ID after which the next read begins.")
      .def_ro("missed", &PyReader::missed, "The sum of `Batch.missed` over all its reads.");
}

}  // namespace

void bind_streams(nb::module_& module) {
  nb::class_<PyStream> type(module, "StreamBase");
  add_closing_with_store(type);
  type.def(nb::init<const PyStream&>())
      .def("_name", [](const PyStream& self) { return self.stream.name(); })
      .def(
          "__len__", [](const PyStream& self) { return self.stream.length(); }, MayWait())
      .def_prop_ro(
          "last_id", [](const PyStream& self) { return self.stream.last_id(); }, MayWait(),
          "Of the last entry that was added, or `Id(0, 0)`.")
      .def("range", read_range<&Stream::range>, "first"_a = nb::none(), "last"_a = nb::none(),
           nb::kw_only(), "count"_a = nb::none(),
           "The entries from `first` to `last`, both included, oldest first.")
      .def("reverse_range", read_range<&Stream::reverse_range>, "first"_a = nb::none(),
           "last"_a = nb::none(), nb::kw_only(), "count"_a = nb::none(),
           "As `range`, but newest first, and `count` counts from `last`.");
  // Each parameter costs time even if it is left out, so the usual call has a form of its own.
  type.def(
      "add",
      [](const PyStream& self, const Content& content, Duration block) {
        return add_one(self, content, {.block = block});
      },
      "message"_a, nb::kw_only(), "block"_a = 0.0,
      "Adds an entry of fields, or a raw payload, and returns its ID.\n\n"
      "It waits up to `block` seconds for room, and then raises FullError.");
  bind_add<Content, add_one>(
      type, "add", "message"_a,
      "It raises ConflictError unless the stream's last ID is `if_last_id`. With a `producer` "
      "name, "
      "repeating the add with the same `token`, or without one the same content, adds nothing. "
      "`max_length` and `min_id` trim the stream afterwards.");
  bind_add<nb::typed<nb::iterable, Content>, add_many>(
      type, "add_batch", "messages"_a,
      "Adds all of the messages with nothing between them, or none, and returns the last ID, or "
      "None if there are no messages. The options are those of `add`.");
  bind_scheduling(module, type);
  bind_upkeep(module, type);
  bind_reader(module);
}

}  // namespace shmq::python
