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

/// For a handle that threads may share, and that `Store.close` closes. The library's handle goes
/// when the last call on it has returned: see its type_caster. The GIL guards this, and a copy
/// starts afresh.
struct Calls {
  Calls() = default;
  Calls(const Calls& /*other*/) noexcept {}
  Calls& operator=(const Calls&) = delete;
  ~Calls() = default;

  void check_open() const {
    if (is_closed) throw nb::value_error("the store is closed");
  }

  std::size_t running = 0;
  bool is_closed = false;
};

/// Leaves a handle of the library empty.
template <class Handle>
void let_go(Handle& handle) noexcept {
  [[maybe_unused]] const Handle taken = std::move(handle);
}

struct PyStore : Store {
  Store& handle() noexcept { return *this; }
  Calls calls{};
};

struct PyKeys : Keys {
  Keys& handle() noexcept { return *this; }
  Calls calls{};
};

struct PyStream {
  Stream& handle() noexcept { return stream; }
  Stream stream;
  Origin origin;
  Calls calls{};
};

struct PyGroup {
  Group& handle() noexcept { return group; }
  Group group;
  Origin origin;
  Calls calls{};
};

template <class Handle>
concept ClosesWithStore = std::same_as<decltype(Handle::calls), Calls>;

template <class Class>
void add_closing_with_store(Class& type) {
  type.def("_close", [](typename Class::Type& self) { self.calls.is_closed = true; });
}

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
  std::optional<Store> store;  // Empty once it is closed.
  std::string name;
  ListOptions options;
  bool is_durable = false;

  void close() noexcept {
    Exclusive::close();
    store.reset();
  }
  template <class Work>
  auto use_any(Work work) {
    return use_or([this] { return store->list(name, options); }, work);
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

/// It lives as long as the call whose argument it converts, and so counts the running calls.
template <shmq::python::ClosesWithStore Handle>
struct nanobind::detail::type_caster<Handle> : type_caster_base<Handle> {
  type_caster() = default;
  type_caster(const type_caster&) = delete;
  type_caster& operator=(const type_caster&) = delete;
  ~type_caster() {
    if (!used_.is_valid()) return;
    Handle& used = *inst_ptr<Handle>(used_);
    if (--used.calls.running == 0 && used.calls.is_closed) shmq::python::let_go(used.handle());
  }

  bool from_python(handle source, uint8_t flags, cleanup_list* cleanup) {
    if (!type_caster_base<Handle>::from_python(source, flags, cleanup)) return false;
    if (source.is_none() || (flags & static_cast<uint8_t>(cast_flags::construct)) != 0) return true;
    shmq::python::Calls& calls = inst_ptr<Handle>(source)->calls;
    calls.check_open();
    ++calls.running;
    used_ = borrow(source);
    return true;
  }

 private:
  object used_;
};
