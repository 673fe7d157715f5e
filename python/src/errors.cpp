#include "handles.hpp"

namespace shmq::python {
namespace {

struct ErrorClass {
  const char* name = nullptr;
  PyObject* builtin = nullptr;  // A second base, beside shmq.Error.
};

// A new Errc needs one row here, and the compiler asks for it.
ErrorClass class_of(Errc code) {
  // clang-format off
  switch (code) {
    case Errc::full: return {"FullError"};
    case Errc::too_large: return {"TooLargeError", PyExc_ValueError};
    case Errc::id_too_small: return {"IdTooSmallError", PyExc_ValueError};
    case Errc::ids_exhausted: return {"IdsExhaustedError"};
    case Errc::stream_deleted: return {"StreamDeletedError"};
    case Errc::no_such_group: return {"NoSuchGroupError", PyExc_LookupError};
    case Errc::group_exists: return {"GroupExistsError"};
    case Errc::no_such_field: return {"NoSuchFieldError", PyExc_KeyError};
    case Errc::invalid_argument: return {"InvalidArgumentError", PyExc_ValueError};
    case Errc::limit_reached: return {"LimitReachedError"};
    case Errc::pinned: return {"PinnedError"};
    case Errc::no_space: return {"NoSpaceError"};
    case Errc::permission_denied: return {"PermissionDeniedError", PyExc_PermissionError};
    case Errc::untrusted: return {"UntrustedError"};
    case Errc::foreign_file: return {"ForeignFileError"};
    case Errc::version_mismatch: return {"VersionMismatchError"};
    case Errc::corrupt: return {"CorruptError"};
    case Errc::removed: return {"RemovedError"};
    case Errc::wrong_type: return {"WrongTypeError", PyExc_TypeError};
    case Errc::not_an_integer: return {"NotAnIntegerError", PyExc_ValueError};
    case Errc::overflow: return {"IncrementOverflowError", PyExc_OverflowError};
    case Errc::name_in_use: return {"NameInUseError"};
    case Errc::sync_failed: return {"SyncFailedError"};
    case Errc::in_use: return {"InUseError"};
    case Errc::unsupported: return {"UnsupportedError"};
    case Errc::conflict: return {"ConflictError"};
    case Errc::not_a_float: return {"NotAFloatError", PyExc_ValueError};
  }
  // clang-format on
  return {};
}

nb::object define(nb::module_& module, const char* name, const std::string& doc,
                  const nb::tuple& bases) {
  const std::string qualified = std::string("shmq._native.") + name;
  nb::object type =
      checked(PyErr_NewExceptionWithDoc(qualified.c_str(), doc.c_str(), bases.ptr(), nullptr));
  module.attr(name) = type;
  return type;
}

void raise(const std::system_error& error, nb::handle module) {
  if (PyErr_Occurred() != nullptr) return;  // A signal handler's exception: see Call.
  const nb::object message = to_str(error.what());
  if (error.code().category() == error_category()) {
    const char* const name = class_of(static_cast<Errc>(error.code().value())).name;
    PyErr_SetObject(nb::getattr(module, name == nullptr ? "Error" : name).ptr(), message.ptr());
  } else {
    PyErr_SetObject(nb::getattr(module, "SystemCallError").ptr(),
                    nb::make_tuple(error.code().value(), message).ptr());
  }
}

}  // namespace

void bind_errors(nb::module_& module) {
  const nb::object base = define(module, "Error", "The base of all that the library raises.",
                                 nb::make_tuple(nb::handle(PyExc_Exception)));
  define(module, "SystemCallError", "A system call has failed, with this `errno`.",
         nb::make_tuple(base, nb::handle(PyExc_OSError)));
  for (int code = 1;; ++code) {
    const auto [name, builtin] = class_of(static_cast<Errc>(code));
    if (name == nullptr) break;
    define(module, name, "Raised for: " + error_category().message(code) + '.',
           builtin == nullptr ? nb::make_tuple(base) : nb::make_tuple(base, nb::handle(builtin)));
  }
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* in) {
        try {
          std::rethrow_exception(thrown);
        } catch (const std::system_error& error) {
          raise(error, static_cast<PyObject*>(in));
        }
      },
      module.inc_ref().ptr());
}

}  // namespace shmq::python
