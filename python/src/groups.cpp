#include "handles.hpp"

namespace shmq::python {
namespace {

using std::chrono::milliseconds;

// Another thread may use the consumer while one waits in read().
template <class Work>
auto with_consumer(PyConsumer& self, bool is_slow, Duration block, Work work) {
  return self.use_or([&] { return self.of.group.consumer(self.name); },
                     [&](Consumer& consumer) {
                       return run(is_slow || self.of.origin.is_durable, block,
                                  [&] { return work(consumer); });
                     });
}

template <class Work>
PyBatch read_with(PyConsumer& self, bool is_slow, Duration block, Work work) {
  Batch batch = with_consumer(self, is_slow, block, work);
  self.missed += batch.missed();
  return {std::move(batch), self.of.origin.identity};
}

void check_origin(const PyConsumer& self, const Hold& hold) {
  if (hold.stream() != 0 && hold.stream() != self.of.origin.identity) {
    throw Error(Errc::invalid_argument,
                "this was read from another stream; acknowledge it through its own consumer");
  }
}

std::size_t acknowledge_batch(PyConsumer& self, const Hold::Ref& hold) {
  if (!hold) return 0;
  // With the GIL released, another thread could move the entries.
  if (!hold->batch().empty() && !self.of.origin.is_durable)
    return with_consumer(self, false, {}, [&](Consumer& me) { return me.ack(hold->batch()); });
  check_origin(self, *hold);
  std::vector<Id> ids;
  for (const Entry& entry : hold->entries()) ids.push_back(entry.id());
  return run(true, {}, [&] { return self.of.group.ack(ids); });
}

std::size_t acknowledge(PyConsumer& self, nb::handle what) {
  const nb::handle type = what.type();
  static const std::array<nb::handle, 3> types{nb::type<Id>(), nb::type<PyEntry>(),
                                               nb::type<PyBatch>()};
  Id id;
  if (type.is(types[0])) {
    id = nb::cast<Id>(what);
  } else if (type.is(types[1])) {
    const auto& entry = nb::cast<const PyEntry&>(what);
    check_origin(self, *entry.hold);
    id = entry.get().id();
  } else if (type.is(types[2])) {
    return acknowledge_batch(self, nb::cast<const PyBatch&>(what).hold);
  } else if (PyList_Check(what.ptr()) || PyTuple_Check(what.ptr()) || PyAnySet_Check(what.ptr())) {
    std::size_t count = 0;
    for (const nb::handle item : tuple_of(what)) {
      if (PyList_Check(item.ptr()) || PyTuple_Check(item.ptr())) fail_type("an Id", item);
      count += acknowledge(self, item);
    }
    return count;
  } else {
    id = id_of(what);
  }
  return with_consumer(self, false, {}, [&](Consumer& me) { return me.ack(id); }) ? 1 : 0;
}

void bind_consumer(nb::module_& module) {
  nb::class_<PyConsumer> type(module, "ConsumerBase");
  add_closing(type);
  type.def("__init__",
           [](PyConsumer* self, const PyGroup& of, const std::string& name) {
             Consumer consumer = run(true, {}, [&] { return of.group.consumer(name); });
             new (self) PyConsumer{Exclusive(std::move(consumer)), of, name};
           })
      .def_ro("name", &PyConsumer::name)
      .def_ro("missed", &PyConsumer::missed, "The sum of `Batch.missed` over all its reads.")
      .def(
          "read",
          [](PyConsumer& self, std::size_t count, Duration block, Duration spin, bool no_ack) {
            const ReadOptions options{count, block, self.stop(block), spin};
            return read_with(self, false, block, [&](Consumer& me) {
              return no_ack ? me.read_no_ack(options) : me.read(options);
            });
          },
          "count"_a = 64, "block"_a = 0.0, nb::kw_only(), "spin"_a = default_spin,
          "no_ack"_a = false,
          "Up to `count` new entries, which are now pending with this consumer.\n\n"
          "It waits up to `block` seconds for the first, and polls for `spin` of those before it "
          "sleeps. With `no_ack` they count as acknowledged at once, so a crash loses them.")
      .def("ack", acknowledge, "what"_a,
           nb::sig("def ack(self, what: Id | str | bytes | Entry | Batch | "
                   "collections.abc.Collection[Id | Entry]) -> int"),
           "Acknowledges an entry, a batch, or a list of entries or IDs. Returns how many were "
           "pending.")
      .def(
          "read_pending",
          [](PyConsumer& self, const std::optional<AnyId>& after,
             std::optional<std::size_t> count) {
            return read_with(self, true, {}, [&](Consumer& me) {
              return me.read_pending(plain(after).value_or(Id::min()), count.value_or(all));
            });
          },
          nb::kw_only(), "after"_a = nb::none(), "count"_a = nb::none(),
          "This consumer's pending entries, oldest first, each delivered once more.")
      .def(
          "claim",
          [](PyConsumer& self, const std::vector<AnyId>& ids, milliseconds min_idle) {
            return read_with(self, true, {},
                             [&](Consumer& me) { return me.claim(plain(ids), min_idle); });
          },
          "ids"_a, nb::kw_only(), "min_idle"_a = 0.0,
          "Takes over those of `ids` that are pending and have been idle for `min_idle`.")
      .def(
          "claim_idle",
          [](PyConsumer& self, milliseconds min_idle, std::optional<std::size_t> count) {
            return read_with(self, true, {}, [&](Consumer& me) {
              return me.claim_idle(min_idle, count.value_or(all)).entries;
            });
          },
          "min_idle"_a, nb::kw_only(), "count"_a = nb::none(),
          "Takes over entries that have been idle for `min_idle`: released ones first, and then "
          "the longest idle.");
}

void bind_group_records(nb::module_& module) {
  bind_record<PendingEntry>(module, "PendingEntry", "An entry that awaits its acknowledgement.")
      .def_ro("id", &PendingEntry::id)
      .def_ro("consumer", &PendingEntry::consumer)
      .def_ro("idle", &PendingEntry::idle)
      .def_ro("deliveries", &PendingEntry::deliveries)
      .def_ro("released", &PendingEntry::released);
  bind_record<GroupInfo>(module, "GroupInfo", "A group's figures at one moment.")
      .def_ro("last_delivered_id", &GroupInfo::last_delivered_id)
      .def_ro("entries_read", &GroupInfo::entries_read)
      .def_ro("lag", &GroupInfo::lag)
      .def_ro("missed", &GroupInfo::missed)
      .def_ro("dropped", &GroupInfo::dropped)
      .def_ro("dead_lettered", &GroupInfo::dead_lettered);
  bind_record<ConsumerInfo>(module, "ConsumerInfo", "A consumer's figures at one moment.")
      .def_ro("name", &ConsumerInfo::name)
      .def_ro("pending", &ConsumerInfo::pending)
      .def_ro("seen", &ConsumerInfo::seen)
      .def_ro("active", &ConsumerInfo::active);
}

}  // namespace

void bind_groups(nb::module_& module) {
  bind_group_records(module);
  nb::class_<PyGroup>(module, "GroupBase")
      .def(nb::init<const PyGroup&>())
      .def_prop_ro("name", [](const PyGroup& self) { return self.group.name(); })
      .def(
          "info", [](const PyGroup& self) { return self.group.info(); }, WithoutGil())
      .def(
          "lag", [](const PyGroup& self) { return self.group.lag(); },
          "How many entries the group has yet to deliver.")
      .def(
          "pending_count", [](const PyGroup& self) { return self.group.pending_summary().count; },
          WithoutGil())
      .def(
          "pending",
          [](const PyGroup& self, std::optional<std::size_t> count,
             const std::optional<std::string>& consumer, milliseconds min_idle) {
            return self.group.pending(
                {.count = count.value_or(all), .consumer = consumer, .min_idle = min_idle});
          },
          nb::kw_only(), "count"_a = nb::none(), "consumer"_a = nb::none(), "min_idle"_a = 0.0,
          WithoutGil(), "The entries that are delivered and not acknowledged, oldest first.")
      .def(
          "consumers", [](const PyGroup& self) { return self.group.consumers(); }, WithoutGil())
      .def(
          "delete_consumer",
          [](const PyGroup& self, std::string_view name) {
            return self.group.delete_consumer(name);
          },
          "name"_a, WithoutGil(),
          "Removes a consumer, gives up its pending entries for good, and returns how many.")
      .def(
          "ack",
          [](const PyGroup& self, const std::vector<AnyId>& ids) {
            return self.group.ack(plain(ids));
          },
          "ids"_a, WithoutGil(), "Returns how many were pending.")
      .def(
          "release",
          [](const PyGroup& self, const std::vector<AnyId>& ids) {
            return self.group.release(plain(ids));
          },
          "ids"_a, WithoutGil(),
          "Takes pending entries from their consumers, for a Worker or a claim to have at once.")
      .def(
          "seek", [](const PyGroup& self, Start start) { self.group.seek(start); }, "start"_a,
          WithoutGil(), "Moves the point from which entries are delivered. Pending ones stay so.");
  bind_consumer(module);
}

}  // namespace shmq::python
