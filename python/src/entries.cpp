#include <nanobind/operators.h>

#include <algorithm>

#include "handles.hpp"

namespace shmq::python {
namespace {

template <class Item>
using ListOf = nb::typed<nb::list, Item>;

template <class Item, class Range, class Convert>
ListOf<Item> list_of(const Range& range, Convert convert) {
  nb::list result;
  for (const auto& item : range) result.append(convert(item));
  return {std::move(result)};
}

void bind_id(nb::module_& module) {
  nb::class_<Id>(module, "Id",
                 "An entry's identity, written `<ms>-<seq>`. IDs rise strictly within a stream.")
      .def(
          "__init__",
          [](Id* self, Unsigned<"ms"> ms, Unsigned<"seq"> seq) {
            new (self) Id{ms, seq};
          },
          "ms"_a = 0, "seq"_a = 0)
      .def_static(
          "parse", [](AnyId id) { return Id(id); }, "text"_a, "Reads what `str()` has written.")
      .def_ro("ms", &Id::ms, "Milliseconds since the epoch, unless the writer chose the ID.")
      .def_ro("seq", &Id::seq, "Orders the entries of one millisecond.")
      .def("__str__", [](Id id) { return to_string(id); })
      .def(
          "__repr__",
          [](Id id) { return "Id(" + std::to_string(id.ms) + ", " + std::to_string(id.seq) + ')'; })
      .def("__hash__", [](Id id) { return nb::hash(nb::make_tuple(id.ms, id.seq)); })
      .def("__reduce__",
           [](Id id) {
             return nb::typed<nb::tuple, nb::any, nb::ellipsis>(
                 nb::make_tuple(nb::type<Id>(), nb::make_tuple(id.ms, id.seq)));
           })
      // NOLINTBEGIN(misc-redundant-expression)
      .def(nb::self == nb::self, nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def(nb::self < nb::self)
      .def(nb::self <= nb::self)
      .def(nb::self > nb::self)
      .def(nb::self >= nb::self);
  // NOLINTEND(misc-redundant-expression)
}

std::string_view field_of(const PyEntry& self, std::string_view name) {
  if (const auto value = self.get().find(name)) return *value;
  throw Error(Errc::no_such_field,
              "entry " + to_string(self.get().id()) +
                  (self.get().is_trimmed() ? " has been trimmed, and so" : "") + " has no field " +
                  nb::repr(to_str(name)).c_str());
}

MemoryView view_of(const PyEntry& self, std::string_view name) {
  return MemoryView(buffer_of(field_of(self, name), self.hold, self.get().alignment()));
}

ListOf<nb::str> names_of(const PyEntry& self) {
  return list_of<nb::str>(self.get(), [](const Field& field) { return to_str(field.name); });
}

std::string describe(const PyEntry& self) {
  constexpr std::size_t longest = 64;
  std::string text = "<Entry " + to_string(self.get().id());
  for (const Field& field : self.get()) {
    text += std::string(" ") + nb::repr(to_str(field.name.substr(0, longest))).c_str() + ": ";
    text += field.value.size() > longest ? std::to_string(field.value.size()) + " bytes"
                                         : nb::repr(to_bytes(field.value)).c_str();
  }
  return text + '>';
}

void bind_fields(nb::class_<PyEntry>& type) {
  using Pair = nb::typed<nb::tuple, nb::str, nb::bytes>;
  type.def("__getitem__", [](const PyEntry& self,
                             std::string_view name) { return to_bytes(field_of(self, name)); })
      .def(
          "get",
          [](const PyEntry& self, std::string_view name) {
            const auto value = self.get().find(name);
            return value ? std::optional(to_bytes(*value)) : std::nullopt;
          },
          "name"_a)
      .def(
          "get",
          [](const PyEntry& self, std::string_view name, nb::handle otherwise) {
            const auto value = self.get().find(name);
            return value ? nb::object(to_bytes(*value)) : nb::borrow(otherwise);
          },
          "name"_a, "default"_a.none(),
          nb::sig("def get(self, name: " SHMQ_DATA ", default: typing.Any) -> bytes | typing.Any"))
      .def(
          "__eq__",
          [](const PyEntry& self, const PyEntry& other) {
            return self.get().id() == other.get().id() &&
                   std::ranges::equal(self.get(), other.get());
          },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const PyEntry& self) { return nb::hash(nb::cast(self.get().id())); })
      .def("__contains__", [](const PyEntry& self,
                              std::string_view name) { return self.get().find(name).has_value(); })
      .def("__len__", [](const PyEntry& self) { return nb::len(names_of(self)); })
      .def("__iter__",
           [](const PyEntry& self) {
             return nb::typed<nb::iterator, nb::str>(nb::iter(names_of(self)));
           })
      .def("keys", names_of, "In order. A name may repeat.")
      .def("values",
           [](const PyEntry& self) {
             return list_of<nb::bytes>(self.get(),
                                       [](const Field& f) { return to_bytes(f.value); });
           })
      .def("items",
           [](const PyEntry& self) {
             return list_of<Pair>(self.get(), [](const Field& field) {
               return nb::make_tuple(to_str(field.name), to_bytes(field.value));
             });
           })
      .def("__repr__", describe);
}

void bind_entry(nb::module_& module) {
  nb::class_<PyEntry> type(
      module, "Entry",
      "One entry, read like a dict of names and `bytes`. A raw entry has the one "
      "field 'payload'. It stays valid as long as it lives.");
  bind_fields(type);
  type.def_prop_ro("id", [](const PyEntry& self) { return self.get().id(); })
      .def_prop_ro(
          "deliveries", [](const PyEntry& self) { return self.get().deliveries(); },
          "How often the group has delivered it, this time included. Zero outside a group.")
      .def_prop_ro("is_raw", [](const PyEntry& self) { return self.get().is_raw(); })
      .def_prop_ro(
          "is_trimmed", [](const PyEntry& self) { return self.get().is_trimmed(); },
          "Whether it is a pending entry that has been trimmed or removed. It has no fields.")
      .def_prop_ro(
          "payload", [](const PyEntry& self) { return view_of(self, payload_field); },
          "`view('payload')`.")
      .def("view", view_of, "name"_a,
           "A field's value, read-only and valid as long as it lives. It is a copy only up to 256 "
           "KiB.")
      .def(
          "array",
          [](nb::handle self, nb::handle dtype, nb::handle shape) {
            const nb::object arrays =
                run_python([] { return PyImport_ImportModule("shmq._arrays"); });
            return run_python([&] {
              return PyObject_CallMethod(arrays.ptr(), "from_entry", "OOO", self.ptr(), dtype.ptr(),
                                         shape.ptr());
            });
          },
          "dtype"_a = nb::none(), "shape"_a = nb::none(),
          nb::sig("def array(self, dtype: numpy.typing.DTypeLike | None = None, shape: int | "
                  "collections.abc.Sequence[int] | None = None) -> "
                  "numpy.typing.NDArray[typing.Any]"),
          "The payload as a read-only NumPy array, with memory as for `view`. "
          "The arguments take the place of the fields 'dtype' and 'shape'.");
}

ListOf<PyEntry> entries_of(const PyBatch& self) {
  nb::list result;
  for (std::size_t index = 0; index < self.entries().size(); ++index)
    result.append(PyEntry{self.hold, index});
  return {std::move(result)};
}

void bind_batch(nb::module_& module) {
  nb::class_<PyBatch>(module, "Batch", "The entries of one read, as a sequence.")
      .def_ro("missed", &PyBatch::missed,
              "How many entries the read passed over because they were overwritten, trimmed or "
              "removed first. An empty batch can have missed some.")
      .def("__len__", [](const PyBatch& self) { return self.entries().size(); })
      .def("__getitem__",
           [](const PyBatch& self, Signed<"index"> index) {
             const auto size = static_cast<std::int64_t>(self.entries().size());
             if (index < -size || index >= size) {
               throw nb::index_error(size == 0 ? "the batch is empty; `block` makes a read wait"
                                               : "the batch has no such index");
             }
             return PyEntry{self.hold, static_cast<std::size_t>(index + (index < 0 ? size : 0))};
           })
      .def("__getitem__",
           [](const PyBatch& self, const nb::slice& part) {
             return nb::borrow<ListOf<PyEntry>>(nb::object(nb::handle(entries_of(self))[part]));
           })
      .def("__iter__",
           [](const PyBatch& self) {
             return nb::typed<nb::iterator, PyEntry>(nb::iter(entries_of(self)));
           })
      .def(
          "payloads", [](const PyBatch& self) { return payloads_of(self.entries()); },
          "A copy of each entry's payload. For small ones this is the quickest way through a "
          "batch.")
      .def("__repr__", [](const PyBatch& self) {
        return "<Batch of " + std::to_string(self.entries().size()) + ", missed " +
               std::to_string(self.missed) + '>';
      });
}

}  // namespace

nb::typed<nb::list, nb::bytes> payloads_of(std::span<const Entry> entries) {
  return list_of<nb::bytes>(entries,
                            [](const Entry& entry) { return to_bytes(text_of(entry.payload())); });
}

void bind_entries(nb::module_& module) {
  bind_view(module);
  bind_id(module);
  bind_entry(module);
  bind_batch(module);
}

}  // namespace shmq::python
