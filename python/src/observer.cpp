#include "handles.hpp"

SHMQ_IN_NANOBIND(
    SHMQ_WORDS(shmq::ConsumerView::State, "'unused', 'alive', 'asleep', 'dead'")
        SHMQ_WORDS(shmq::KeyView::Condition, "'sound', 'awaits_recovery', 'unreadable'")
            SHMQ_WORDS(shmq::Refusal, "'none', 'full', 'pinned', 'no_space'")
                SHMQ_WORDS(shmq::Hold::Cause,
                           "'nothing', 'policy', 'no_group', 'unread', 'pending', 'elements'")
                    SHMQ_WORDS(shmq::Finding::Severity, "'note', 'warning', 'fault'"))

namespace shmq::python {
namespace {

using PyObserver = Exclusive<Observer>;
using PyTail = Exclusive<Tail>;

template <class Look>
auto look(PyObserver& self, Look at) {
  const auto observer = self.use();
  const Call call;
  return at(*observer);
}

void bind_group_views(nb::module_& module) {
  bind_record<ConsumerView>(module, "ConsumerView", "A consumer, as an Observer sees it.")
      .def_ro("name", &ConsumerView::name)
      .def_ro("state", &ConsumerView::state)
      .def_ro("process", &ConsumerView::process)
      .def_ro("pending", &ConsumerView::pending)
      .def_ro("seen", &ConsumerView::seen);
  bind_record<GroupView::Pending>(module, "PendingView", "A pending entry, as an Observer sees it.")
      .def_ro("id", &GroupView::Pending::id)
      .def_ro("consumer", &GroupView::Pending::consumer)
      .def_ro("delivered", &GroupView::Pending::delivered)
      .def_ro("deliveries", &GroupView::Pending::deliveries)
      .def_ro("retry_at", &GroupView::Pending::retry_at);
  bind_record<GroupView>(module, "GroupView", "A group, as an Observer sees it.")
      .def_ro("name", &GroupView::name)
      .def_ro("last_delivered_id", &GroupView::last_delivered_id)
      .def_ro("lag", &GroupView::lag)
      .def_ro("overrun", &GroupView::overrun)
      .def_ro("pending", &GroupView::pending)
      .def_ro("retrying", &GroupView::retrying)
      .def_ro("next_retry", &GroupView::next_retry)
      .def_ro("missed", &GroupView::missed)
      .def_ro("dropped", &GroupView::dropped)
      .def_ro("dead_lettered", &GroupView::dead_lettered)
      .def_ro("oldest_pending", &GroupView::oldest_pending)
      .def_ro("consumers", &GroupView::consumers);
}

void bind_views(nb::module_& module) {
  bind_record<KeyView>(module, "KeyView", "A stream, list or string, as an Observer sees it.")
      .def_ro("name", &KeyView::name)
      .def_ro("type", &KeyView::type)
      .def_ro("condition", &KeyView::condition)
      .def_ro("fault", &KeyView::fault)
      .def_ro("length", &KeyView::length)
      .def_ro("memory_bytes", &KeyView::memory_bytes)
      .def_ro("deadline", &KeyView::deadline)
      .def_ro("capacity", &KeyView::capacity)
      .def_ro("used_bytes", &KeyView::used_bytes)
      .def_ro("held_bytes", &KeyView::held_bytes)
      .def_ro("pinned_bytes", &KeyView::pinned_bytes)
      .def_ro("added", &KeyView::added)
      .def_ro("popped", &KeyView::popped)
      .def_ro("refused", &KeyView::refused)
      .def_ro("policy", &KeyView::policy)
      .def_ro("first_id", &KeyView::first_id)
      .def_ro("last_id", &KeyView::last_id)
      .def_ro("groups", &KeyView::groups)
      .def_ro("blocked_writers", &KeyView::blocked_writers)
      .def_ro("sleeping_readers", &KeyView::sleeping_readers)
      .def_ro("refusal", &KeyView::refusal, "Why adds fail or wait.")
      .def_prop_ro(
          "held_by", [](const KeyView& self) { return self.hold.cause; },
          "What keeps its oldest entries from being reused.")
      .def_ro("scheduled", &KeyView::scheduled)
      .def_ro("next_scheduled", &KeyView::next_scheduled);
  bind_record<StoreView>(module, "StoreView", "A store, as an Observer sees it.")
      .def_ro("peers", &StoreView::peers, "The process of each attachment.")
      .def_ro("logs", &StoreView::logs)
      .def_ro("strings", &StoreView::strings)
      .def_ro("subscribers", &StoreView::subscribers)
      .def_ro("memory_bytes", &StoreView::memory_bytes)
      .def_ro("free_bytes", &StoreView::free_bytes)
      .def_ro("background_failures", &StoreView::background_failures);
  bind_record<Finding>(module, "Finding", "Something that `Observer.check` has to say.")
      .def_ro("severity", &Finding::severity)
      .def_ro("file", &Finding::file)
      .def_ro("problem", &Finding::problem)
      .def_ro("remedy", &Finding::remedy);
}

}  // namespace

void bind_observer(nb::module_& module) {
  bind_group_views(module);
  bind_views(module);
  nb::class_<PyTail>(module, "Tail", "Copies of one stream's entries, from `Observer.tail`.")
      .def(
          "read",
          [](PyTail& self, Count count, Duration block) {
            const auto tail = self.use();
            return PyBatch(run(true, [&] { return tail->read({count, block}); }));
          },
          "count"_a = 64, nb::kw_only(), "block"_a = 0.0,
          "Up to `count` entries. If it follows, it polls up to `block` seconds for the first.")
      .def_prop_ro("has_ended", [](PyTail& self) { return self.use()->has_ended(); });
  nb::class_<PyObserver>(module, "ObserverBase")
      .def("__init__", [](PyObserver* self,
                          std::string_view name) { new (self) PyObserver(Observer::open(name)); })
      .def_prop_ro("path", [](PyObserver& self) { return self.use()->path().native(); })
      .def("store",
           [](PyObserver& self) { return look(self, [](Observer& it) { return it.store(); }); })
      .def(
          "keys",
          [](PyObserver& self) {
            return look(self, [](Observer& it) { return it.keys(Detail::groups); });
          },
          "Every key, ordered by name.")
      .def(
          "key",
          [](PyObserver& self, std::string_view name) {
            return look(self, [&](Observer& it) { return it.key(name, Detail::groups); });
          },
          "name"_a)
      .def(
          "tail",
          [](PyObserver& self, std::string_view name, const std::optional<AnyId>& after,
             std::optional<Unsigned<"last">> last, bool follow) -> std::optional<PyTail> {
            const auto tail = self.use()->tail(name, {plain(after).value_or(Id()), last, follow});
            return tail ? std::optional(PyTail(*tail)) : std::nullopt;
          },
          "name"_a, nb::kw_only(), "after"_a = nb::none(), "last"_a = nb::none(),
          "follow"_a = false,
          "A stream's entries, or the `last` few, and with `follow` later ones too. None if there "
          "is no such key.")
      .def(
          "check",
          [](PyObserver& self) { return look(self, [](Observer& it) { return it.check(); }); },
          "Reads every file through. The store is healthy if no finding is a fault.");
}

}  // namespace shmq::python
