#include "handles.hpp"

namespace shmq::python {
namespace {

using std::chrono::milliseconds;

// Another thread may use the consumer while one waits in read().
template <class Work>
auto with_consumer(PyConsumer& self, bool is_slow, Work work) {
  return self.use_or([&] { return self.of.group.consumer(self.name); },
                     [&](Consumer& consumer) {
                       return run(is_slow || self.of.origin.is_durable,
                                  [&] { return work(consumer); });
                     });
}

template <class Work>
PyBatch read_with(PyConsumer& self, bool is_slow, Work work) {
  Batch batch = with_consumer(self, is_slow, work);
  self.missed += batch.missed();
  return {std::move(batch), self.of.origin.identity};
}

// Acknowledges whatever names entries. A consumer that is free does so more cheaply than its group.
class Acknowledger {
 public:
  explicit Acknowledger(const PyGroup& of, PyConsumer* consumer = nullptr) noexcept
      : of_(of), consumer_(consumer) {}

  std::size_t acknowledge(nb::handle what) const {
    if (const std::optional<Id> id = id_in(what)) {
      if (can_use_consumer()) return consumer_->use()->ack(*id) ? 1 : 0;
      return by_group({*id});
    }
    std::vector<Id> ids;
    if (nb::isinstance<PyBatch>(what)) {
      const Hold::Ref hold = nb::cast<const PyBatch&>(what).hold;
      if (!hold) return 0;
      if (!hold->batch().empty() && can_use_consumer()) return consumer_->use()->ack(hold->batch());
      check_origin(*hold);
      for (const Entry& entry : hold->entries()) ids.push_back(entry.id());
    } else {
      for (const nb::handle item : tuple_of(what)) {
        const std::optional<Id> id = id_in(item);
        if (!id) fail_type("an Id or an Entry", item);
        ids.push_back(*id);
      }
    }
    return by_group(ids);
  }

 private:
  // On a disk the GIL must be released, and another thread could then move a batch's entries.
  [[nodiscard]] bool can_use_consumer() const noexcept {
    return consumer_ != nullptr && !consumer_->is_busy() && !consumer_->is_closed() &&
           !of_.origin.is_durable;
  }

  [[nodiscard]] std::size_t by_group(const std::vector<Id>& ids) const {
    of_.calls.check_open();
    const Group group = of_.group;  // Another thread may close the store meanwhile.
    return run(of_.origin.is_durable, [&] { return group.ack(ids); });
  }

  [[nodiscard]] std::optional<Id> id_in(nb::handle what) const {
    static const std::array<nb::handle, 2> types{nb::type<Id>(), nb::type<PyEntry>()};
    if (what.type().is(types[0])) return nb::cast<Id>(what);
    if (what.type().is(types[1])) {
      const auto& entry = nb::cast<const PyEntry&>(what);
      check_origin(*entry.hold);
      return entry.get().id();
    }
    if (PyUnicode_Check(what.ptr()) || PyBytes_Check(what.ptr())) return id_of(what);
    return std::nullopt;
  }

  void check_origin(const Hold& hold) const {
    if (hold.stream() != 0 && hold.stream() != of_.origin.identity) {
      throw Error(Errc::invalid_argument,
                  "this was read from another stream; acknowledge it through its own consumer");
    }
  }

  const PyGroup& of_;
  PyConsumer* consumer_;
};

constexpr const char* ack_signature =
    "def ack(self, what: Id | str | bytes | Entry | collections.abc.Iterable[Id | str | bytes | "
    "Entry]) -> int";
constexpr const char* ack_doc =
    "Acknowledges an entry or an ID, or a batch or list of them. Returns how many were pending.";

void bind_consumer(nb::module_& module) {
  nb::class_<PyConsumer> type(module, "ConsumerBase");
  add_closing(type);
  type.def("__init__",
           [](PyConsumer* self, const PyGroup& of, const std::string& name) {
             Consumer consumer = run(true, [&] { return of.group.consumer(name); });
             new (self) PyConsumer{Exclusive(std::move(consumer)), of, name};
           })
      .def("_leave_group",
           [](PyConsumer& self) {
             self.close();
             self.of.calls.is_closed = true;
             let_go(self.of.group);
           })
      .def_ro("name", &PyConsumer::name)
      .def_ro("missed", &PyConsumer::missed, "The sum of `Batch.missed` over all its reads.")
      .def(
          "read",
          [](PyConsumer& self, Count count, Duration block, Duration spin, bool no_ack) {
            const ReadOptions options{count, block, self.stop(block), spin};
            return read_with(self, false, [&](Consumer& me) {
              return no_ack ? me.read_no_ack(options) : me.read(options);
            });
          },
          "count"_a = 64, "block"_a = 0.0, nb::kw_only(), "spin"_a = default_spin,
          "no_ack"_a = false,
          "Up to `count` new entries, which are now pending with this consumer.\n\n"
          "It waits up to `block` seconds for the first, and polls for `spin` of those before it "
          "sleeps. With `no_ack` they count as acknowledged at once, so a crash loses them.")
      .def(
          "ack",
          [](PyConsumer& self, nb::handle what) {
            return Acknowledger(self.of, &self).acknowledge(what);
          },
          "what"_a, nb::sig(ack_signature), ack_doc)
      .def(
          "read_pending",
          [](PyConsumer& self, const std::optional<AnyId>& after, MaybeCount count) {
            return read_with(self, true, [&](Consumer& me) {
              return me.read_pending(plain(after).value_or(Id::min()), count.value_or(all));
            });
          },
          nb::kw_only(), "after"_a = nb::none(), "count"_a = nb::none(),
          "This consumer's pending entries, oldest first, each delivered once more.")
      .def(
          "claim",
          [](PyConsumer& self, const std::vector<AnyId>& ids, milliseconds min_idle) {
            return read_with(self, true,
                             [&](Consumer& me) { return me.claim(plain(ids), min_idle); });
          },
          "ids"_a, nb::kw_only(), "min_idle"_a = 0.0,
          "Takes over those of `ids` that are pending and have been idle for `min_idle`.")
      .def(
          "claim_idle",
          [](PyConsumer& self, milliseconds min_idle, MaybeCount count) {
            return read_with(self, true, [&](Consumer& me) {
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
  nb::class_<PyGroup> type(module, "GroupBase");
  add_closing_with_store(type);
  type.def(nb::init<const PyGroup&>())
      .def("_name", [](const PyGroup& self) { return self.group.name(); })
      .def(
          "info", [](const PyGroup& self) { return self.group.info(); }, WithoutGil())
      .def(
          "lag", [](const PyGroup& self) { return self.group.lag(); }, MayWait(),
          "How many entries the group has yet to deliver.")
      .def(
          "pending_count", [](const PyGroup& self) { return self.group.pending_summary().count; },
          WithoutGil())
      .def(
          "pending",
          [](const PyGroup& self, MaybeCount count, const std::optional<std::string>& consumer,
             milliseconds min_idle) {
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
          [](const PyGroup& self, nb::handle what) { return Acknowledger(self).acknowledge(what); },
          "what"_a, nb::sig(ack_signature), ack_doc)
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
