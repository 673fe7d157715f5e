#include "handles.hpp"

namespace shmq::python {
namespace {

template <class Work>
auto with_list(PyList& self, bool is_slow, Work work) {
  return self.use_any(
      [&](List& list) { return run(is_slow || self.is_durable, [&] { return work(list); }); });
}

nb::typed<nb::list, nb::bytes> elements_of(const Batch& batch) {
  return payloads_of({batch.begin(), batch.end()});
}

void bind_ends(nb::class_<PyList>& type) {
  type.def(
          "push",
          [](PyList& self, Value element, Side side, Duration block) {
            const PushOptions options{block, self.stop(block)};
            with_list(self, element.size() >= long_copy_bytes,
                      [&](List& list) { list.push(side, element, options); });
          },
          "element"_a, nb::kw_only(), "side"_a = Side::right, "block"_a = 0.0,
          "Waits up to `block` seconds for room, and then raises FullError.")
      .def(
          "push_batch",
          [](PyList& self, const std::vector<Value>& elements, Side side, Duration block) {
            if (elements.empty()) return;
            const std::vector<std::string_view> views(elements.begin(), elements.end());
            const PushOptions options{block, self.stop(block)};
            with_list(self, true, [&](List& list) { list.push_batch(side, views, options); });
          },
          "elements"_a, nb::kw_only(), "side"_a = Side::right, "block"_a = 0.0,
          "Pushes each in turn with nothing between them, or none.")
      .def(
          "pop",
          [](PyList& self, Side side, Duration block) -> std::optional<nb::bytes> {
            const ReadOptions options{1, block, self.stop(block)};
            const Batch batch =
                with_list(self, false, [&](List& list) { return list.pop_batch(side, options); });
            if (batch.empty()) return std::nullopt;
            return to_bytes(text_of(batch[0].payload()));
          },
          nb::kw_only(), "side"_a = Side::left, "block"_a = 0.0,
          "Takes an element, or returns None after `block` seconds. The element is lost if this "
          "process then dies; `move_to` keeps it safe.")
      .def(
          "pop_batch",
          [](PyList& self, Count count, Side side, Duration block) {
            const ReadOptions options{count, block, self.stop(block)};
            return elements_of(
                with_list(self, false, [&](List& list) { return list.pop_batch(side, options); }));
          },
          "count"_a = 64, nb::kw_only(), "side"_a = Side::left, "block"_a = 0.0,
          "As `pop`, for up to `count` elements.")
      .def(
          "move_to",
          [](PyList& self, PyList& target, Side from, Side to, Duration block) {
            const WaitOptions options{block, self.stop(block)};
            return to_bytes_or_none(target.use_any([&](List& other) {
              return with_list(self, false,
                               [&](List& list) { return list.move_to(other, from, to, options); });
            }));
          },
          "target"_a, nb::kw_only(), "source_side"_a = Side::left, "target_side"_a = Side::right,
          "block"_a = 0.0,
          "Pops an element, pushes it on `target` and returns it. Whoever dies meanwhile, it ends "
          "up in exactly one of the two lists.");
}

}  // namespace

void bind_lists(nb::module_& module) {
  nb::class_<PyList> type(module, "ListBase");
  add_closing(type);
  bind_ends(type);
  type.def(
          "__init__",
          [](PyList* self, const PyStore& store, const std::string& name, MaybeCapacity capacity) {
            new (self) PyList{Exclusive(run([&] { return store.list(name, {capacity}); })),
                              store,
                              name,
                              {capacity},
                              store.is_durable()};
          },
          "store"_a, "name"_a, "capacity"_a.none())
      .def_ro("name", &PyList::name)
      .def("__len__",
           [](PyList& self) {
             return with_list(self, false, [](List& list) { return list.length(); });
           })
      .def("__getitem__",
           [](PyList& self, Signed<"index"> index) {
             const auto found = with_list(self, true, [&](List& list) { return list.at(index); });
             if (!found) throw nb::index_error("the list has no such index");
             return to_bytes(*found);
           })
      .def(
          "range",
          [](PyList& self, Signed<"first"> first, Signed<"last"> last) {
            return elements_of(
                with_list(self, true, [&](List& list) { return list.range(first, last); }));
          },
          "first"_a = 0, "last"_a = -1, "The elements from `first` to `last`, both included.")
      .def(
          "trim",
          [](PyList& self, Signed<"first"> first, Signed<"last"> last) {
            return with_list(self, true, [&](List& list) { return list.trim(first, last); });
          },
          "first"_a, "last"_a, "Removes all but that range, and returns how many went.")
      .def(
          "remove",
          [](PyList& self, Value element, MaybeCount count, Side side) {
            return with_list(self, true, [&](List& list) {
              return list.remove(element, count.value_or(all), side);
            });
          },
          "element"_a, nb::kw_only(), "count"_a.none() = 1, "side"_a = Side::left,
          "Removes the first `count` equal elements, or with None all, and returns how many.");
}

}  // namespace shmq::python
