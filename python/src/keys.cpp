#include "handles.hpp"

namespace shmq::python {
namespace {

using std::chrono::milliseconds;
using Name = std::string_view;

void bind_strings(nb::class_<Keys>& type) {
  type.def(
          "get", [](const Keys& self, Name name) { return to_bytes_or_none(self.get(name)); },
          "name"_a, "A string's value, or None.")
      .def(
          "set",
          [](const Keys& self, Name name, Value value, std::optional<milliseconds> ttl,
             bool keep_ttl, SetIf only_if) {
            return self.set(name, value,
                            {.only_if = only_if, .ttl = ttl, .keep_deadline = keep_ttl});
          },
          "name"_a, "value"_a, nb::kw_only(), "ttl"_a = nb::none(), "keep_ttl"_a = false,
          "only_if"_a = SetIf::always, WithoutGil(),
          "Stores a string, which expires after `ttl` seconds. False if `only_if` does not hold.")
      .def(
          "exchange",
          [](const Keys& self, Name name, Value value, std::optional<milliseconds> ttl) {
            return to_bytes_or_none(
                run(true, {}, [&] { return self.exchange(name, value, {.ttl = ttl}); }).previous);
          },
          "name"_a, "value"_a, nb::kw_only(), "ttl"_a = nb::none(),
          "Stores a string, and returns the value that it had.")
      .def(
          "take",
          [](const Keys& self, Name name) {
            return to_bytes_or_none(run(true, {}, [&] { return self.take(name); }));
          },
          "name"_a, "Deletes a string, and returns the value that it had.")
      .def("increment", &Keys::increment, "name"_a, "by"_a = 1, WithoutGil(),
           "Adds to a decimal integer, and returns the sum. A missing key counts as 0.");
}

}  // namespace

void bind_keys(nb::module_& module) {
  nb::class_<Keys> type(module, "KeysBase");
  bind_strings(type);
  type.def("__init__", [](Keys* self, const Store& store) { new (self) Keys(store.keys()); })
      .def("type", &Keys::type, "name"_a)
      .def("__contains__", &Keys::exists)
      .def("__len__", &Keys::size, WithoutGil())
      .def("remove", &Keys::remove, "name"_a, WithoutGil(),
           "Deletes a key of any type. False if there was none.")
      .def(
          "expire",
          [](const Keys& self, Name name, milliseconds ttl) { return self.expire(name, ttl); },
          "name"_a, "ttl"_a, WithoutGil(),
          "Deletes a key of any type after `ttl` seconds. False if there is none.")
      .def(
          "expire_at",
          [](const Keys& self, Name name, Time time) { return self.expire_at(name, time); },
          "name"_a, "time"_a, WithoutGil())
      .def("persist", &Keys::persist, "name"_a, WithoutGil(),
           "Takes a key's deadline off. False if it had none.")
      .def(
          "ttl", [](const Keys& self, Name name) { return self.expiry(name).ttl(); }, "name"_a,
          "The seconds that a key has left. None if it has no deadline or does not exist.")
      .def("names", &Keys::names, "pattern"_a = "*", WithoutGil(),
           "The names that match, in order.")
      .def("clear", &Keys::clear, WithoutGil(), "Deletes every key, streams and lists too.")
      .def("set_events", &Keys::set_events, "letters"_a, WithoutGil(),
           "Chooses the key events that all processes publish, by the letters of Redis's "
           "notify-keyspace-events.")
      .def("events", &Keys::events);
}

}  // namespace shmq::python
