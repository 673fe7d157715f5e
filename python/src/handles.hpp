// The handles as Python holds them. The package's classes of the same names derive from these.
#pragma once

#include "entries.hpp"
#include "gil.hpp"

namespace shmq::python {

/// What the handles of one stream know of it without asking.
struct Origin {
  std::size_t identity = 0;  // A hash of the store's path and the stream's name.
  bool is_durable = false;   // If so, any call may wait for a sync.
};

struct PyStream {
  Stream stream;
  Origin origin;
};

struct PyGroup {
  Group group;
  Origin origin;
};

struct PyReader : Exclusive<Reader> {
  Origin origin;
  std::uint64_t missed = 0;
};

struct PyConsumer : Exclusive<Consumer> {
  PyGroup of;
  std::string name;
  std::uint64_t missed = 0;
};

struct PyList : Exclusive<List> {
  Store store;
  std::string name;
  ListOptions options;
  bool is_durable = false;

  template <class Work>
  auto use_any(Work work) {
    return use_or([this] { return store.list(name, options); }, work);
  }
};

struct PySubscriber : Exclusive<Subscriber> {
  std::uint64_t missed = 0;
};

using PyRequester = Exclusive<Requester>;

/// Binds a plain struct, whose `repr` lists its properties.
template <class Struct>
nb::class_<Struct> bind_record(nb::module_& module, const char* name, const char* doc) {
  nb::class_<Struct> type(module, name, doc);
  type.def("__repr__", [](nb::handle self) {
    return nb::borrow<nb::str>(nb::module_::import_("shmq._records").attr("describe")(self));
  });
  return type;
}

void bind_errors(nb::module_& module);
void bind_entries(nb::module_& module);
void bind_store(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_reservations(nb::module_& module);
void bind_groups(nb::module_& module);
void bind_jobs(nb::module_& module);
void bind_lists(nb::module_& module);
void bind_pubsub(nb::module_& module);
void bind_keys(nb::module_& module);
void bind_selector(nb::module_& module);
void bind_observer(nb::module_& module);

}  // namespace shmq::python
