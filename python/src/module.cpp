#include "handles.hpp"

NB_MODULE(_native, module) {  // NOLINT: the macro's code is nanobind's.
  using namespace shmq::python;
  nb::set_leak_warnings(false);  // Daemon threads and tracebacks outlive the interpreter by right.
  module.doc() = "The compiled part of shmq. Use it through the package.";
  module.def("_version", [] { return std::string_view(SHMQ_VERSION); });

  bind_errors(module);
  bind_entries(module);
  bind_store(module);
  bind_streams(module);
  bind_reservations(module);
  bind_groups(module);
  bind_jobs(module);
  bind_lists(module);
  bind_pubsub(module);
  bind_keys(module);
  bind_selector(module);
  bind_observer(module);

  note_main_thread(nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident")));
  nb::module_::import_("os").attr("register_at_fork")(
      "before"_a = nb::cpp_function(keep_holds_before_fork),
      "after_in_parent"_a = nb::cpp_function([] { after_fork_in_parent(); }),
      "after_in_child"_a = nb::cpp_function([] {
        note_main_thread(PyThread_get_thread_ident());
        after_fork_in_child();
      }));
}
