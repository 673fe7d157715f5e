// How values cross between Python and C++. Names come out as `str` and values as `bytes`; either
// may go in as `str` or as any buffer. A conversion that fails raises an error that names the
// cause, so overloads must differ in their parameters' names, or by nanobind's own types.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <shmq/shmq.hpp>

#include <boost/container/small_vector.hpp>

namespace shmq::python {

namespace nb = nanobind;
using namespace nb::literals;

struct PyEntry;

/// Takes a new reference from Python's C interface, or throws what it has raised.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

inline constexpr double endless_seconds = 9e9;

/// The bytes of a `str` or a buffer. They stay in place as long as `keeper` lives.
std::string_view bytes_of(nb::handle source, nb::object& keeper);
/// As bytes_of(), but a number or an ID stands for its text.
std::string_view value_of(nb::handle value, nb::object& keeper);
Duration duration_of(nb::handle source);
Time time_of(nb::handle source);
Id id_of(nb::handle source);
Start start_of(nb::handle source);
[[noreturn]] void fail_type(const char* expected, nb::handle found);

/// The library's longest durations stand for no limit.
inline nb::float_ to_seconds(std::chrono::duration<double> time) {
  return nb::float_(time.count() >= endless_seconds ? HUGE_VAL : time.count());
}
nb::object to_str(std::string_view name);
inline nb::bytes to_bytes(std::string_view value) { return nb::bytes(value.data(), value.size()); }
inline std::optional<nb::bytes> to_bytes_or_none(const std::optional<std::string>& value) {
  return value ? std::optional(to_bytes(*value)) : std::nullopt;
}
inline std::string_view text_of(std::span<const std::byte> bytes) noexcept {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// An argument that may be a number too.
struct Value : std::string_view {};
/// An argument that may be an ID's text too.
struct AnyId : Id {};
inline std::optional<Id> plain(const std::optional<AnyId>& id) { return id; }
inline std::vector<Id> plain(const std::vector<AnyId>& ids) { return {ids.begin(), ids.end()}; }

template <std::size_t Size>
struct ArgumentName {
  // NOLINTNEXTLINE(google-explicit-constructor,*-avoid-c-arrays)
  constexpr ArgumentName(const char (&name)[Size]) { std::copy_n(name, Size, text.begin()); }
  std::array<char, Size> text{};
};

/// An integer argument, whose errors have its name. nanobind's would only list the signature.
template <class T, ArgumentName Name, T Least = std::numeric_limits<T>::min(),
          T Most = std::numeric_limits<T>::max()>
struct Integer {
  Integer(T given = {}) noexcept : number(given) {}  // NOLINT(google-explicit-constructor)
  operator T() const noexcept { return number; }     // NOLINT(google-explicit-constructor)
  T number;
};
template <ArgumentName Name>
using Unsigned = Integer<std::uint64_t, Name>;
template <ArgumentName Name>
using Signed = Integer<std::int64_t, Name>;
using Count = Integer<std::uint64_t, "count", 1>;
using MaybeCount = std::optional<Unsigned<"count">>;
using MaybeCapacity = std::optional<Unsigned<"capacity">>;
using MaybeMaxLength = std::optional<Unsigned<"max_length">>;

[[noreturn]] void fail_integer(const char* name, nb::handle found, std::int64_t least,
                               std::uint64_t most);

/// What an argument offers as an entry: fields, a raw payload, or another entry.
class Content {
 public:
  void assign(nb::handle message);
  [[nodiscard]] Message message() const noexcept {
    return is_raw_ ? Message::raw(payload_) : Message(std::span(fields_.data(), fields_.size()));
  }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Above `payload_alignment` only for an entry that was reserved so.
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }

 private:
  void add_field(nb::handle name, nb::handle value);
  void assign_entry(const PyEntry& entry);

  boost::container::small_vector<Field, 4> fields_;
  boost::container::small_vector<nb::object, 8> keepers_;
  std::string_view payload_;
  std::size_t size_ = 0;
  std::size_t alignment_ = payload_alignment;
  bool is_raw_ = false;
};

/// A tuple of the items. It refuses a `str` or `bytes`, whose items nobody means.
nb::object tuple_of(nb::handle iterable);

/// The index of the word among the quoted ones in `literal`, and the reverse.
std::size_t find_word(std::string_view literal, nb::handle word);
nb::object word_at(std::string_view literal, std::size_t index);

}  // namespace shmq::python

namespace nanobind::detail {

// NOLINTBEGIN(bugprone-macro-parentheses,misc-non-private-member-variables-in-classes)

/// `in` is an expression of `source`, and `out` one of `item`.
#define SHMQ_CASTER(Type, in_name, out_name, in, out)                                     \
  template <>                                                                             \
  struct type_caster<Type> {                                                              \
    NB_TYPE_CASTER(Type, io_name(in_name, out_name))                                      \
    bool from_python(handle source, uint8_t, cleanup_list*) {                             \
      using namespace shmq::python;                                                       \
      value = in;                                                                         \
      return true;                                                                        \
    }                                                                                     \
    static handle from_cpp([[maybe_unused]] const Type& item, rv_policy, cleanup_list*) { \
      using namespace shmq::python;                                                       \
      return (out).release();                                                             \
    }                                                                                     \
    object keeper;                                                                        \
  };

/// An enum is a string. `literal` is its type hint, with the words in the order of the values.
#define SHMQ_WORDS(Enum, literal)                                                 \
  SHMQ_CASTER(Enum, "typing.Literal[" literal "]", "typing.Literal[" literal "]", \
              static_cast<Enum>(find_word(literal, source)),                      \
              word_at(literal, static_cast<std::size_t>(item)))

#define SHMQ_IN_NANOBIND(casters) \
  namespace nanobind::detail {    \
  casters                         \
  }

#define SHMQ_DATA "str | typing_extensions.Buffer"
#define SHMQ_SECONDS "float | datetime.timedelta"

SHMQ_CASTER(std::string_view, SHMQ_DATA, "str", bytes_of(source, keeper), to_str(item))
SHMQ_CASTER(std::string, SHMQ_DATA, "str", bytes_of(source, keeper), to_str(item))
SHMQ_CASTER(shmq::python::Value, SHMQ_DATA " | float", "bytes",
            shmq::python::Value{value_of(source, keeper)}, to_bytes(std::string_view(item)))
SHMQ_CASTER(shmq::python::AnyId, "shmq._native.Id | str | bytes", "shmq._native.Id",
            AnyId{id_of(source)}, nanobind::cast(shmq::Id(item)))
SHMQ_CASTER(shmq::Duration, SHMQ_SECONDS, "float", duration_of(source), to_seconds(item))
SHMQ_CASTER(std::chrono::milliseconds, SHMQ_SECONDS, "float",
            std::chrono::ceil<std::chrono::milliseconds>(duration_of(source)), to_seconds(item))
SHMQ_CASTER(shmq::Time, "float | datetime.datetime", "float", time_of(source),
            float_(std::chrono::duration<double>(item.time_since_epoch()).count()))
SHMQ_CASTER(shmq::Start, "shmq._native.Id | str | float | datetime.datetime", "None",
            start_of(source), none())

SHMQ_WORDS(shmq::Policy, "'recycle_consumed', 'drop_oldest', 'keep_all'")
SHMQ_WORDS(shmq::Side, "'left', 'right'")
SHMQ_WORDS(shmq::KeyType, "'none', 'string', 'stream', 'list'")
SHMQ_WORDS(shmq::SetIf, "'always', 'absent', 'present'")

template <>
struct type_caster<shmq::python::Content> {
  NB_TYPE_CASTER(shmq::python::Content,
                 const_name("collections.abc.Mapping[typing.Any, typing.Any] | "
                            "collections.abc.Sequence[tuple[" SHMQ_DATA ", " SHMQ_DATA
                            " | float | shmq._native.Id]] | " SHMQ_DATA " | shmq._native.Entry"))
  bool from_python(handle source, uint8_t /*flags*/, cleanup_list* /*cleanup*/) {
    value.assign(source);
    return true;
  }
};

template <class T, shmq::python::ArgumentName Argument, T Least, T Most>
struct type_caster<shmq::python::Integer<T, Argument, Least, Most>> {
  using Integer = shmq::python::Integer<T, Argument, Least, Most>;
  NB_TYPE_CASTER(Integer, const_name("int"))
  bool from_python(handle source, uint8_t flags, cleanup_list* cleanup) {
    if (PySlice_Check(source.ptr())) return false;  // For another overload.
    make_caster<T> plain;
    if (PyIndex_Check(source.ptr()) == 0 ||
        !plain.from_python(source, flags | static_cast<uint8_t>(cast_flags::convert), cleanup) ||
        std::clamp(plain.value, Least, Most) != plain.value) {
      shmq::python::fail_integer(Argument.text.data(), source, Least, Most);
    }
    value = plain.value;
    return true;
  }
};

// nanobind's own casters for these two let no exception pass, and keep no item's bytes alive.

template <class T>
struct type_caster<std::optional<T>> {
  NB_TYPE_CASTER(std::optional<T>, make_caster<T>::Name + io_name("", " | None"))
  bool from_python(handle source, uint8_t flags, cleanup_list* cleanup) {
    if (source.is_none()) return true;
    if (!inner.from_python(source, flags, cleanup)) return false;
    value.emplace(inner.operator cast_t<T>());
    return true;
  }
  template <class Optional>
  static handle from_cpp(Optional&& item, rv_policy policy, cleanup_list* cleanup) {
    return item ? make_caster<T>::from_cpp(forward_like_<Optional>(*item), policy, cleanup)
                : none().release();
  }
  make_caster<T> inner;
};

template <class T>
struct type_caster<std::vector<T>> {
  NB_TYPE_CASTER(std::vector<T>, io_name("collections.abc.Iterable", "list") + const_name("[") +
                                     make_caster<T>::Name + const_name("]"))
  bool from_python(handle source, uint8_t flags, cleanup_list* cleanup) {
    const auto items = steal<nanobind::tuple>(shmq::python::tuple_of(source).release());
    inner = std::vector<make_caster<T>>(items.size());
    value.reserve(items.size());
    for (const handle item : items) {
      make_caster<T>& caster = inner[value.size()];
      if (item.is_none() || !caster.from_python(item, flags, cleanup)) return false;
      value.push_back(caster.operator cast_t<T>());
    }
    return true;
  }
  static handle from_cpp(const std::vector<T>& items, rv_policy, cleanup_list*) {
    list result;
    for (const T& item : items) result.append(cast(item, rv_policy::copy));
    return result.release();
  }
  std::vector<make_caster<T>> inner;
};

// NOLINTEND(bugprone-macro-parentheses,misc-non-private-member-variables-in-classes)

}  // namespace nanobind::detail
