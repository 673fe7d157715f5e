#include "view.hpp"

#include <algorithm>

namespace shmq::python {
namespace {

// Up to here, a copy is quicker than making a mapping and reading through it.
constexpr std::size_t longest_copied = std::size_t{256} << 10;

// An eighth of the default vm.max_map_count, past which even malloc() would fail.
constexpr std::size_t most_mappings = 8192;
std::size_t mappings = 0;  // The GIL guards it.

// Python shares the `bytes` objects of one byte, unless they are made unfilled.
nb::object unfilled_bytes(std::size_t size) {
  return checked(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
}

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  if (!nb::inst_ready(self)) {
    buffer->obj = nullptr;
    PyErr_SetString(PyExc_BufferError, "this view shows nothing");
    return -1;
  }
  const View& view = *nb::inst_ptr<View>(self);
  return PyBuffer_FillInfo(buffer, self, const_cast<std::byte*>(view.bytes.data()),
                           static_cast<Py_ssize_t>(view.bytes.size()), view.is_writable ? 0 : 1,
                           flags);
}

}  // namespace

View View::of(std::string_view bytes, const Hold::Ref& hold, std::size_t alignment) {
  // Bytes that no hold keeps can only be copied.
  if (hold && bytes.size() > longest_copied && mappings < most_mappings) {
    if (const auto mapped = hold->map_private(std::as_bytes(std::span(bytes)))) {
      hold->fix();
      ++mappings;
      return {.bytes = {mapped.get(), bytes.size()},
              .hold = hold,
              .mapping = {mapped.get(), [mapped](std::byte* /*start*/) { --mappings; }}};
    }
  }
  nb::object copy = unfilled_bytes(bytes.size() + alignment);
  char* start = PyBytes_AS_STRING(copy.ptr());
  start += -reinterpret_cast<std::uintptr_t>(start) % alignment;
  std::ranges::copy(bytes, start);
  return {.bytes = std::as_bytes(std::span(start, bytes.size())), .copy = std::move(copy)};
}

nb::object buffer_of(std::string_view bytes, const Hold::Ref& hold, std::size_t alignment) {
  if (bytes.size() > longest_copied || alignment > payload_alignment)
    return nb::cast(View::of(bytes, hold, alignment));
  nb::object copy = unfilled_bytes(bytes.size());
  std::ranges::copy(bytes, PyBytes_AS_STRING(copy.ptr()));
  return copy;
}

void bind_view(nb::module_& module) {
  static std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {0, nullptr}}};
  const nb::class_<View> view(module, "View", nb::type_slots(slots.data()));
  view.inc_ref();  // It stays without a name, since only `memoryview` and NumPy use it.
  nb::delattr(module, "View");
}

}  // namespace shmq::python
