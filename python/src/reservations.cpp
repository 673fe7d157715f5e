// Python can keep a writable view for as long as it likes, but a committed entry must never change.
// So a commit publishes the reserved bytes only if no such view is left. Otherwise it publishes a
// copy, and the views go on showing the reserved bytes, which nobody else sees.
//
// `with stream.reserve_array(...) as image` always leaves one array, in its variable. If that is
// its only reference, the commit makes it a reader's view of the entry instead: see view.hpp. If
// other threads could reach that variable during the commit, the array first gets a private copy.
#include <algorithm>

#include "handles.hpp"

namespace shmq::python {
namespace {

struct Room {
  PyStream of;
  Reservation reservation;
};

// How NumPy's ABI lays out the start of an array. It has no call that moves one to other memory.
struct ArrayHead {
  PyObject object;
  const std::byte* data;
};

void make_empty(nb::handle array) {
  array.attr("__setstate__")(
      nb::make_tuple(nb::make_tuple(0), array.attr("dtype"), false, nb::bytes("")));
}

// `array` is the only view of `base`, which has its memory from `view`.
void move_array(nb::handle array, nb::handle base, View& view, View to) {
  view = std::move(to);
  for (const nb::handle one : {array, base})
    reinterpret_cast<ArrayHead*>(one.ptr())->data = view.bytes.data();
}

// Empty if the entry has gone already, or memory has run out.
std::optional<View> view_of_entry(const Stream& stream, Id id) {
  try {
    const Hold::Ref hold = Hold::of(stream.range({id, id}), 0);
    if (hold->entries().empty()) return std::nullopt;
    const Entry& entry = hold->entries().front();
    return View::of(text_of(entry.payload()), hold, entry.alignment());
  } catch (const std::exception&) {
    return std::nullopt;  // The commit stands all the same.
  }
}

class PyReservation {
 public:
  PyReservation(const PyStream& of, Unsigned<"size"> size, Content fields, Unsigned<"align"> align,
                MaybeMaxLength max_length, Duration block)
      : fields_(std::move(fields)), size_(size) {
    const Message message = fields_.message();
    if (message.is_raw()) throw nb::type_error("`fields` must be names and values");
    options_ = {.fields = {message.fields().begin(), message.fields().end()},
                .align = align,
                .max_length = max_length,
                .block = block};
    Reservation reservation = run(true, [&] { return of.stream.reserve(size, options_); });
    room_ = std::make_shared<Room>(Room{of, std::move(reservation)});
  }

  /// Through its hold, a view that a forked child has inherited counts until that child has exited.
  [[nodiscard]] View view() const {
    return {.bytes = bytes(*open_room()), .hold = Hold::of(room_, {}), .is_writable = true};
  }

  /// `array` is a view of another array that nothing else refers to. NumPy makes that other array
  /// the base of every further view, so its count of references tells whether there are any.
  void lend(nb::object array) { lent_ = std::move(array); }

  void shrink(Unsigned<"size"> size) {
    if (size > bytes(*open_room()).size()) throw nb::value_error("a reservation cannot grow");
    size_ = size;  // Views may still cover the rest, so it is given back only by the commit.
  }

  [[nodiscard]] bool is_open() const noexcept { return room_ != nullptr; }

  /// `is_lent_in_variable` says that one of the lent array's references is a variable, and
  /// `is_variable_shared` that it is a global's or a closure's.
  Id commit(bool is_lent_in_variable, bool is_variable_shared) {
    const AddOptions options{.max_length = options_.max_length, .block = options_.block};
    if (lent_.is_valid() && Py_REFCNT(lent_.ptr()) == 1) lent_.reset();
    if (open_room().use_count() > 1) release_holds_of_exited_children();
    const bool has_views = room_.use_count() > 1;
    const bool has_only_lent = is_lent_in_variable && room_.use_count() == 2 && lent_.is_valid() &&
                               has_one_variable(lent_);
    const std::shared_ptr<Room> room = std::move(room_);  // No other thread can make a view now.
    try {
      if (!has_views) return publish(*room, options);
      if (!has_only_lent) return publish_copy(*room, options);
      return publish_lent(*room, options, is_variable_shared && may_release_gil(*room));
    } catch (...) {
      if (!room->reservation.bytes().empty() || size_ == 0) room_ = room;
      throw;
    }
  }

  void abandon() noexcept {
    room_.reset();
    lent_.reset();
  }

 private:
  [[nodiscard]] const std::shared_ptr<Room>& open_room() const {
    if (!room_) throw nb::value_error("this reservation is committed or abandoned");
    return room_;
  }
  [[nodiscard]] std::span<const std::byte> bytes(const Room& room) const {
    if (room.reservation.bytes().size() < size_)
      throw nb::value_error("this reservation is the parent process's");
    return room.reservation.bytes().first(size_);
  }

  [[nodiscard]] bool may_release_gil(const Room& room) const noexcept {
    return room.of.origin.is_durable || options_.block > Duration::zero();
  }

  Id publish(Room& room, const AddOptions& options) const {
    const auto commit_room = [&] {
      room.reservation.shrink(size_);
      return room.reservation.commit(options);
    };
    return may_release_gil(room) ? run(room.of.origin.is_durable, commit_room) : commit_room();
  }

  Id publish_copy(const Room& room, const AddOptions& options) {
    lent_.reset();
    const std::span<const std::byte> content = bytes(room);
    const Call call;
    Reservation copy = room.of.stream.reserve(size_, options_);
    std::ranges::copy(content, copy.bytes().begin());
    return copy.commit(options);
  }

  // The references are the variable's and `lent_`, then the array's to its base, and then the
  // base's to its View. getattr() adds one to each of the last two.
  static bool has_one_variable(nb::handle array) {
    const nb::object base = nb::getattr(array, "base");
    const nb::object view = nb::getattr(base, "base", nb::none());
    return Py_REFCNT(array.ptr()) == 2 && Py_REFCNT(base.ptr()) == 2 &&
           Py_REFCNT(view.ptr()) == 2 && nb::isinstance<View>(view) &&
           nb::inst_ptr<View>(view)->hold->use_count() == 1;
  }

  Id publish_lent(Room& room, const AddOptions& options, bool needs_copy) {
    const nb::object array = std::move(lent_);
    const nb::object base = nb::getattr(array, "base");
    View& view = *nb::inst_ptr<View>(nb::getattr(base, "base"));
    view.is_writable = false;
    for (const nb::handle one : {array, base}) one.attr("setflags")("write"_a = false);
    Id id;
    try {
      if (needs_copy) {
        const std::size_t alignment = std::max<std::size_t>(options_.align, payload_alignment);
        move_array(array, base, view, View::of(text_of(view.bytes), {}, alignment));
      }
      id = publish(room, options);
    } catch (...) {
      const nb::error_scope pending;
      make_empty(array);
      throw;
    }
    std::optional<View> own = view_of_entry(room.of.stream, id);
    if (!own) {
      make_empty(array);
      return id;
    }
    if (needs_copy) return id;  // Another thread may have a view of that copy by now.
    // A debugger can reach even a local variable while the commit waits.
    if (Py_REFCNT(array.ptr()) > 2 || Py_REFCNT(base.ptr()) > 2) own->former = view.hold;
    move_array(array, base, view, std::move(*own));
    return id;
  }

  Content fields_;
  ReserveOptions options_;
  std::size_t size_;
  std::shared_ptr<Room> room_;  // The hold of each view shares it.
  nb::object lent_;
};

}  // namespace

void bind_reservations(nb::module_& module) {
  nb::class_<PyReservation>(module, "ReservationBase")
      .def(nb::init<const PyStream&, Unsigned<"size">, Content, Unsigned<"align">, MaybeMaxLength,
                    Duration>(),
           "stream"_a, "size"_a, "fields"_a, "align"_a, "max_length"_a.none(), "block"_a)
      .def("_view", &PyReservation::view, nb::sig("def _view(self) -> typing.Any"))
      .def("_lend", &PyReservation::lend)
      .def("_shrink", &PyReservation::shrink)
      .def("_is_open", &PyReservation::is_open)
      .def("_commit", &PyReservation::commit)
      .def("abandon", &PyReservation::abandon, "Gives the room back, and adds nothing.");
}

}  // namespace shmq::python
