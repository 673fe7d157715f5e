#include <charconv>

#include "handles.hpp"

namespace shmq::python {
namespace {

using std::chrono::milliseconds;
using Name = std::string_view;

void bind_strings(nb::class_<PyKeys>& type) {
  type.def(
          "get",
          [](const PyKeys& self, Name name) {
            return to_bytes_or_none(run([&] { return self.get(name); }));
          },
          "name"_a, "A string's value, or None.")
      .def(
          "set",
          [](const PyKeys& self, Name name, Value value, std::optional<milliseconds> ttl,
             bool keep_ttl, SetIf only_if) {
            return self.set(name, value,
                            {.only_if = only_if, .ttl = ttl, .keep_deadline = keep_ttl});
          },
          "name"_a, "value"_a, nb::kw_only(), "ttl"_a = nb::none(), "keep_ttl"_a = false,
          "only_if"_a = SetIf::always, WithoutGil(),
          "Stores a string, which expires after `ttl` seconds. False if `only_if` does not hold.")
      .def(
          "exchange",
          [](const PyKeys& self, Name name, Value value, std::optional<milliseconds> ttl) {
            return to_bytes_or_none(
                run(true, [&] { return self.exchange(name, value, {.ttl = ttl}); }).previous);
          },
          "name"_a, "value"_a, nb::kw_only(), "ttl"_a = nb::none(),
          "Stores a string, and returns the value that it had.")
      .def(
          "take",
          [](const PyKeys& self, Name name) {
            return to_bytes_or_none(run(true, [&] { return self.take(name); }));
          },
          "name"_a, "Deletes a string, and returns the value that it had.")
      .def(
          "increment",
          [](const PyKeys& self, Name name, Signed<"by"> by) { return self.increment(name, by); },
          "name"_a, "by"_a = 1, WithoutGil(),
          "Adds to a decimal integer, and returns the sum. A missing key counts as 0.");
}

void bind_atomic_steps(nb::class_<PyKeys>& type) {
  type.def(
          "compare_and_set",
          [](const PyKeys& self, Name name, Value expected, Value desired,
             std::optional<milliseconds> ttl, bool keep_ttl) {
            return self.compare_and_set(name, expected, desired,
                                        {.ttl = ttl, .keep_deadline = keep_ttl});
          },
          "name"_a, "expected"_a, "desired"_a, nb::kw_only(), "ttl"_a = nb::none(),
          "keep_ttl"_a = false, WithoutGil(), "`set`, only if the string has the value `expected`.")
      .def(
          "compare_and_remove",
          [](const PyKeys& self, Name name, Value expected) {
            return self.compare_and_remove(name, expected);
          },
          "name"_a, "expected"_a, WithoutGil(),
          "Deletes a string, only if it has the value `expected`.")
      .def(
          "set_all",
          [](const PyKeys& self, const Content& strings, std::optional<milliseconds> ttl,
             SetIf only_if) {
            if (strings.message().is_raw()) throw nb::type_error("expected names and values");
            return self.set_all(strings.message().fields(), {.only_if = only_if, .ttl = ttl});
          },
          "strings"_a, nb::kw_only(), "ttl"_a = nb::none(), "only_if"_a = SetIf::always,
          WithoutGil(),
          "Sets a dict of strings in one step, or none unless `only_if` holds for each.")
      .def(
          "get_all",
          [](const PyKeys& self, const std::vector<Name>& names) {
            nb::list values;
            for (const auto& value : run(true, [&] { return self.get_all(names); }))
              values.append(to_bytes_or_none(value));
            return nb::typed<nb::list, std::optional<nb::bytes>>(values);
          },
          "names"_a, "The values of several strings, all as they were at one moment.")
      .def(
          "append",
          [](const PyKeys& self, Name name, Value tail) { return self.append(name, tail); },
          "name"_a, "tail"_a, WithoutGil(), "Returns the string's new length.")
      .def(
          "increment_float",
          [](const PyKeys& self, Name name, double by) {
            const std::string text = nb::repr(nb::float_(by)).c_str();
            long double exact = by;  // Through its shortest text, 0.1 stays 0.1.
            std::from_chars(text.data(), text.data() + text.size(), exact);
            return nb::float_(to_str(run(true, [&] { return self.increment_float(name, exact); })));
          },
          "name"_a, "by"_a, "Adds to a decimal number, and returns the sum.");
}

}  // namespace

void bind_keys(nb::module_& module) {
  nb::class_<PyKeys> type(module, "KeysBase");
  add_closing_with_store(type);
  bind_strings(type);
  bind_atomic_steps(type);
  type.def(
          "__init__", [](PyKeys* self, const PyStore& store) { new (self) PyKeys{store.keys()}; },
          MayWait())
      .def("type", &Keys::type, "name"_a, MayWait())
      .def("__contains__", &Keys::exists, MayWait())
      .def("__len__", &Keys::size, WithoutGil())
      .def("remove", &Keys::remove, "name"_a, WithoutGil(),
           "Deletes a key of any type. False if there was none.")
      .def(
          "expire",
          [](const PyKeys& self, Name name, milliseconds ttl) { return self.expire(name, ttl); },
          "name"_a, "ttl"_a, WithoutGil(),
          "Deletes a key of any type after `ttl` seconds. False if there is none.")
      .def(
          "expire_at",
          [](const PyKeys& self, Name name, Time time) { return self.expire_at(name, time); },
          "name"_a, "time"_a, WithoutGil())
      .def("persist", &Keys::persist, "name"_a, WithoutGil(),
           "Takes a key's deadline off. False if it had none.")
      .def(
          "ttl", [](const PyKeys& self, Name name) { return self.expiry(name).ttl(); }, "name"_a,
          MayWait(),
          "The seconds that a key has left. None if it has no deadline or does not exist.")
      .def("names", &Keys::names, "pattern"_a = "*", WithoutGil(),
           "The names that match, in order.")
      .def("clear", &Keys::clear, WithoutGil(), "Deletes every key, streams and lists too.")
      .def("set_events", &Keys::set_events, "letters"_a, WithoutGil(),
           "Chooses the key events that all processes publish, by the letters of Redis's "
           "notify-keyspace-events.")
      .def("events", &Keys::events, MayWait());
}

}  // namespace shmq::python
