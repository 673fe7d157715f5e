#include "convert.hpp"

#include <datetime.h>

#include <cmath>

#include "entries.hpp"
#include "gil.hpp"

namespace shmq::python {
namespace {

const PyDateTime_CAPI& datetime_api() {
  if (PyDateTimeAPI == nullptr) PyDateTime_IMPORT;
  if (PyDateTimeAPI == nullptr) nb::raise_python_error();
  return *PyDateTimeAPI;
}

// A number, or what `method` returns for an object of that type.
double seconds_of(nb::handle source, PyTypeObject* PyDateTime_CAPI::*type, const char* method,
                  const char* expected) {
  nb::object number = nb::borrow(source);
  if (!PyFloat_Check(source.ptr()) && !PyLong_Check(source.ptr())) {
    if (PyObject_TypeCheck(source.ptr(), datetime_api().*type)) {
      number = run_python([&] { return PyObject_CallMethod(source.ptr(), method, nullptr); });
    } else if (PyNumber_Check(source.ptr()) == 0) {
      fail_type(expected, source);
    }
  }
  const double seconds = PyFloat_AsDouble(number.ptr());
  if (seconds == -1 && PyErr_Occurred() != nullptr) nb::raise_python_error();
  if (std::isnan(seconds)) throw nb::value_error("a time cannot be NaN");
  return seconds;
}

std::string repr_of(nb::handle source) { return nb::repr(source).c_str(); }

// Outside a field's name, which stands between colons, this letter means a Python object.
bool has_pointers(const char* format) {
  bool in_name = false;
  for (const char letter : std::string_view(format == nullptr ? "" : format)) {
    if (letter == ':') in_name = !in_name;
    if (letter == 'O' && !in_name) return true;
  }
  return false;
}

bool is_number(nb::handle source) {
  if (PyBytes_Check(source.ptr()) || PyUnicode_Check(source.ptr())) return false;
  // NumPy's scalars are buffers too. Its arrays are numbers too, but also sequences.
  return PyNumber_Check(source.ptr()) != 0 && PySequence_Check(source.ptr()) == 0;
}

// The scalar in an array of no dimensions, or else the object itself.
nb::object scalar_of(nb::handle source) {
  const bool is_array = PyNumber_Check(source.ptr()) != 0 && PySequence_Check(source.ptr()) != 0 &&
                        PyObject_CheckBuffer(source.ptr()) != 0;
  if (!is_array || !nb::getattr(source, "ndim", nb::none()).equal(nb::int_(0)))
    return nb::borrow(source);
  const nb::tuple no_index = nb::make_tuple();
  return run_python([&] { return PyObject_GetItem(source.ptr(), no_index.ptr()); });
}

}  // namespace

void fail_type(const char* expected, nb::handle found) {
  nb::raise_type_error("expected %s, not %s", expected, Py_TYPE(found.ptr())->tp_name);
}

void fail_integer(const char* name, nb::handle found, std::int64_t least, std::uint64_t most) {
  if (PyIndex_Check(found.ptr()) == 0)
    nb::raise_type_error("`%s` must be an integer, not %s", name, Py_TYPE(found.ptr())->tp_name);
  const nb::object number = checked(PyNumber_Index(found.ptr()));
  std::string limit = "must be at most " + std::to_string(most);
  // Where the type is the only bound, the library may still refuse zero.
  if (number < nb::int_(least))
    limit = least == 0 ? "cannot be negative" : "must be at least " + std::to_string(least);
  throw Error(Errc::invalid_argument,
              '`' + std::string(name) + "` " + limit + ", but is " + repr_of(number));
}

std::string_view bytes_of(nb::handle source, nb::object& keeper) {
  PyObject* const object = source.ptr();
  if (PyBytes_Check(object)) {
    keeper = nb::borrow(source);
    return {PyBytes_AS_STRING(object), static_cast<std::size_t>(PyBytes_GET_SIZE(object))};
  }
  if (PyUnicode_Check(object)) {
    if (!PyUnicode_IS_COMPACT_ASCII(object))
      return bytes_of(checked(PyUnicode_AsEncodedString(object, "utf-8", "surrogateescape")),
                      keeper);
    keeper = nb::borrow(source);
    return {static_cast<const char*>(PyUnicode_DATA(object)),
            static_cast<std::size_t>(PyUnicode_GET_LENGTH(object))};
  }
  if (PyObject_CheckBuffer(object) == 0) fail_type("str or a bytes-like object", source);
  keeper = checked(PyMemoryView_GetContiguous(object, PyBUF_READ, 'C'));
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(keeper.ptr());
  if (has_pointers(buffer.format))
    throw nb::type_error("a buffer of Python objects means nothing to another process");
  return {static_cast<const char*>(buffer.buf), static_cast<std::size_t>(buffer.len)};
}

std::string_view value_of(nb::handle value, nb::object& keeper) {
  if (PyUnicode_Check(value.ptr()) || PyBytes_Check(value.ptr())) return bytes_of(value, keeper);
  const nb::object source = scalar_of(value);
  if (PyUnicode_Check(source.ptr())) return bytes_of(source, keeper);
  const bool is_text = is_number(source) || nb::isinstance<Id>(source);
  if (!is_text && PyObject_CheckBuffer(source.ptr()) != 0) return bytes_of(source, keeper);
  // The text of a bool would be true to whoever reads it, even for False.
  const std::string_view type = Py_TYPE(source.ptr())->tp_name;
  if (!is_text || type == "bool" || type.starts_with("numpy.bool"))
    fail_type("str, a bytes-like object, a number or an Id as the value", source);
  // The str() of an IntEnum can be its name.
  return bytes_of(checked(PyLong_Check(source.ptr()) ? PyNumber_ToBase(source.ptr(), 10)
                                                     : PyObject_Str(source.ptr())),
                  keeper);
}

Duration duration_of(nb::handle source) {
  if (source.ptr() == Py_True) return forever;  // As in queue.Queue.get(block=True).
  const double seconds =
      seconds_of(source, &PyDateTime_CAPI::DeltaType, "total_seconds", "seconds or a timedelta");
  if (seconds >= endless_seconds) return forever;
  return Duration(std::llround(std::max(seconds, -endless_seconds) * 1e9));
}

Time time_of(nb::handle source) {
  const double seconds = seconds_of(source, &PyDateTime_CAPI::DateTimeType, "timestamp",
                                    "a datetime or seconds since the epoch");
  if (std::abs(seconds) > 9e12) throw nb::value_error("the time is out of range");
  return Time(std::chrono::floor<std::chrono::milliseconds>(
      std::chrono::microseconds(std::llround(seconds * 1e6))));
}

Id id_of(nb::handle source) {
  if (nb::isinstance<Id>(source)) return nb::cast<Id>(source);
  if (!PyUnicode_Check(source.ptr()) && !PyBytes_Check(source.ptr())) fail_type("an Id", source);
  nb::object keeper;
  if (const auto id = Id::parse(bytes_of(source, keeper))) return *id;
  throw nb::value_error((repr_of(source) + " is no ID; write one as '1700000000000-0'").c_str());
}

Start start_of(nb::handle source) {
  if (nb::isinstance<Id>(source) || PyBytes_Check(source.ptr())) return Start::after(id_of(source));
  if (!PyUnicode_Check(source.ptr())) return Start::at(time_of(source));
  nb::object keeper;
  if (const auto id = Id::parse(bytes_of(source, keeper))) return Start::after(*id);
  return std::array{Start::oldest(), Start::newest(), Start::now()}.at(
      find_word("'oldest', 'newest', 'now'", source));
}

nb::object to_str(std::string_view name) {
  return checked(
      PyUnicode_DecodeUTF8(name.data(), static_cast<Py_ssize_t>(name.size()), "surrogateescape"));
}

nb::object tuple_of(nb::handle iterable) {
  if (PyUnicode_Check(iterable.ptr()) || PyBytes_Check(iterable.ptr()) ||
      PyDict_Check(iterable.ptr())) {
    fail_type("a list of items", iterable);
  }
  return run_python([&] { return PySequence_Tuple(iterable.ptr()); });
}

std::size_t find_word(std::string_view literal, nb::handle word) {
  nb::object keeper;
  const std::string_view wanted = bytes_of(word, keeper);
  std::size_t index = 0;
  for (std::size_t start = 1; start < literal.size(); ++index) {
    const std::size_t end = literal.find('\'', start);
    if (literal.substr(start, end - start) == wanted) return index;
    start = end + 4;
  }
  throw nb::value_error((repr_of(word) + " is none of " + std::string(literal)).c_str());
}

nb::object word_at(std::string_view literal, std::size_t index) {
  for (; index > 0 && literal.find(' ') != std::string_view::npos; --index)
    literal.remove_prefix(literal.find(' ') + 1);
  if (index > 0) return to_str("unknown");
  return to_str(literal.substr(1, literal.find('\'', 1) - 1));
}

void Content::add_field(nb::handle name, nb::handle value) {
  Field& field = fields_.emplace_back();
  keepers_.resize(keepers_.size() + 2);
  const nb::object own_value = nb::borrow(value);  // Converting can run code that changes a dict.
  field.name = bytes_of(name, keepers_[keepers_.size() - 2]);
  field.value = value_of(own_value, keepers_.back());
  size_ += field.name.size() + field.value.size();
}

// Another thread may move the entry while the GIL is released, so a small one is copied, and a
// large one is fixed in place.
void Content::assign_entry(const PyEntry& entry) {
  Entry kept = entry.get();
  size_ = kept.encoded().size();
  if (size_ >= long_copy_bytes) {
    entry.hold->fix();
    keepers_.push_back(nb::cast(entry, nb::rv_policy::copy));
  } else {
    const nb::object& copy = keepers_.emplace_back(to_bytes(text_of(kept.encoded())));
    kept = {kept.id(), kept.kind(), std::as_bytes(std::span(PyBytes_AS_STRING(copy.ptr()), size_)),
            0};
  }
  alignment_ = entry.get().alignment();
  is_raw_ = kept.is_raw();
  if (is_raw_) {
    payload_ = text_of(kept.payload());
  } else {
    for (const Field& field : kept) fields_.push_back(field);
  }
}

void Content::assign(nb::handle message) {
  const nb::object source = scalar_of(message);
  PyObject* const object = source.ptr();
  if (PyDict_CheckExact(object)) {
    for (const auto [name, value] : nb::borrow<nb::dict>(source)) add_field(name, value);
  } else if (is_number(source)) {
    fail_type("fields or a payload", source);
  } else if (PyObject_CheckBuffer(object) != 0 || PyUnicode_Check(object)) {
    payload_ = bytes_of(source, keepers_.emplace_back());
    size_ = payload_.size();
    is_raw_ = true;
  } else if (nb::isinstance<PyEntry>(source)) {
    assign_entry(nb::cast<const PyEntry&>(source));
  } else {
    const bool has_pairs = PyList_Check(object) || PyTuple_Check(object);
    if (!has_pairs && !nb::hasattr(source, "items")) fail_type("fields or a payload", source);
    const nb::object pairs =
        has_pairs ? tuple_of(source) : run_python([&] { return PyMapping_Items(object); });
    for (const nb::handle item : pairs) {
      if (!PyTuple_Check(item.ptr()) && !PyList_Check(item.ptr()))
        fail_type("a pair of a name and a value", item);
      const nb::object pair = tuple_of(item);
      if (nb::len(pair) != 2) throw nb::value_error("a field is a pair of a name and a value");
      add_field(pair[0], pair[1]);
    }
  }
}

}  // namespace shmq::python
