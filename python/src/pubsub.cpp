#include <nanobind/stl/pair.h>

#include "handles.hpp"

namespace shmq::python {
namespace {

struct PyPublication {
  std::string channel;
  std::optional<std::string> pattern;
  nb::bytes data;
};

std::pair<nb::typed<nb::list, PyPublication>, std::uint64_t> receive(PySubscriber& self,
                                                                     Count count, Duration block) {
  const auto subscriber = self.use();
  const ReadOptions options{count, block, self.stop(block)};
  const Publications messages = run([&] { return subscriber->receive(options); });
  nb::list result;
  for (const Publication& one : messages) {
    result.append(PyPublication{std::string(one.channel), std::optional<std::string>(one.pattern),
                                to_bytes(one.payload)});
  }
  self.missed += messages.missed();
  return {std::move(result), messages.missed()};
}

}  // namespace

void bind_pubsub(nb::module_& module) {
  bind_record<PyPublication>(module, "Publication", "One message that a Subscriber has received.")
      .def_ro("channel", &PyPublication::channel)
      .def_ro("pattern", &PyPublication::pattern, "None if it came for the channel's name.")
      .def_ro("data", &PyPublication::data, "The message.");

  nb::class_<PySubscriber> type(module, "SubscriberBase");
  add_closing(type);
  const auto bind_change = [&](const char* name, const nb::arg& what, auto change,
                               const char* doc) {
    type.def(
        name,
        [change](PySubscriber& self, std::string_view text) { return change(*self.use(), text); },
        what, doc);
  };
  using Text = std::string_view;
  bind_change(
      "subscribe", "channel"_a, [](Subscriber& it, Text text) { return it.subscribe(text); },
      "Every later publish reaches the subscriber. False if it was subscribed already.");
  bind_change(
      "subscribe_pattern", "pattern"_a,
      [](Subscriber& it, Text text) { return it.subscribe_pattern(text); },
      "As `subscribe`, for each channel that matches a pattern such as 'orders.*'.");
  bind_change(
      "unsubscribe", "channel"_a, [](Subscriber& it, Text text) { return it.unsubscribe(text); },
      "False if there was no such subscription.");
  bind_change(
      "unsubscribe_pattern", "pattern"_a,
      [](Subscriber& it, Text text) { return it.unsubscribe_pattern(text); },
      "False if there was no such subscription.");
  type.def(
          "__init__",
          [](PySubscriber* self, const PyStore& store, MaybeCapacity capacity) {
            new (self) PySubscriber{Exclusive(store.subscriber({capacity}))};
          },
          "store"_a, "capacity"_a.none())
      .def("channels", [](PySubscriber& self) { return self.use()->channels(); })
      .def("patterns", [](PySubscriber& self) { return self.use()->patterns(); })
      .def("_receive", receive)
      .def_ro("missed", &PySubscriber::missed, "How many messages it has lost by falling behind.");
}

}  // namespace shmq::python
