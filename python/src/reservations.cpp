// Python can keep a writable view for as long as it likes, but a committed entry must never change.
// So a commit publishes the reserved bytes only if no such view is left. Otherwise it publishes a
// copy, and the views go on showing the reserved bytes, which nobody else sees.
//
// `with stream.reserve_array(...) as image` always leaves one array, in its variable. If that is
// its only reference, the commit makes it read-only instead.
#include <algorithm>

#include "handles.hpp"

namespace shmq::python {
namespace {

struct Room {
  Reservation reservation;
  bool is_writable = true;
  Hold::Ref committed{};  // Keeps the entry in place for the array that was made read-only.
};

class PyReservation {
 public:
  PyReservation(const PyStream& stream, std::size_t size, Content fields, std::size_t align,
                std::optional<std::uint64_t> max_length, Duration block)
      : stream_(stream), fields_(std::move(fields)), size_(size) {
    const Message message = fields_.message();
    if (message.is_raw()) throw nb::type_error("`fields` must be names and values");
    options_ = {.fields = {message.fields().begin(), message.fields().end()},
                .align = align,
                .max_length = max_length,
                .block = block};
    Reservation reservation =
        run(true, block, [&] { return stream_.stream.reserve(size, options_); });
    room_ = std::make_shared<Room>(Room{std::move(reservation)});
  }

  [[nodiscard]] View view() const {
    return {bytes(*open_room()), nullptr, {room_, &room_->is_writable}};
  }

  /// `array` is a view of another array that nothing else refers to. NumPy makes that other array
  /// the base of every further view, so its count of references tells whether there are any.
  void lend(nb::object array) { lent_ = std::move(array); }

  void shrink(std::size_t size) {
    if (size > bytes(*open_room()).size()) throw nb::value_error("a reservation cannot grow");
    size_ = size;  // Views may still cover the rest, so it is given back only by the commit.
  }

  [[nodiscard]] bool is_open() const noexcept { return room_ != nullptr; }

  /// `is_lent_in_variable` says that one of the lent array's references is a plain variable.
  Id commit(bool is_lent_in_variable) {
    const AddOptions options{.max_length = options_.max_length, .block = options_.block};
    if (lent_.is_valid() && Py_REFCNT(lent_.ptr()) == 1) lent_.reset();
    const bool has_views = open_room().use_count() > 1;
    const bool has_only_lent = is_lent_in_variable && room_.use_count() == 2 && lent_.is_valid() &&
                               Py_REFCNT(lent_.ptr()) == 2 &&
                               Py_REFCNT(nb::getattr(lent_, "base").ptr()) == 2;
    const std::shared_ptr<Room> room = std::move(room_);  // No other thread can make a view now.
    try {
      if (!has_views) return publish(room->reservation, options);
      return has_only_lent ? publish_lent(*room, options) : publish_copy(*room, options);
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

  Id publish(Reservation& reservation, const AddOptions& options) const {
    return run(stream_.origin.is_durable, options.block, [&] {
      reservation.shrink(size_);
      return reservation.commit(options);
    });
  }

  Id publish_copy(const Room& room, const AddOptions& options) {
    lent_.reset();
    const std::span<const std::byte> content = bytes(room);
    const Call call;
    Reservation copy = stream_.stream.reserve(size_, options_);
    std::ranges::copy(content, copy.bytes().begin());
    return copy.commit(options);
  }

  Id publish_lent(Room& room, const AddOptions& options) {
    const nb::object array = std::move(lent_);
    for (const nb::object& one : {array, nb::getattr(array, "base")})
      one.attr("setflags")("write"_a = false);
    const std::span<const std::byte> place = room.reservation.bytes();
    const auto empty_the_array = [&] {
      array.attr("__setstate__")(
          nb::make_tuple(nb::make_tuple(0), array.attr("dtype"), false, nb::bytes("")));
    };
    Id id;
    try {
      id = publish(room.reservation, options);
    } catch (...) {
      const nb::error_scope pending;
      empty_the_array();
      throw;
    }
    room.is_writable = false;
    try {
      Batch entry = stream_.stream.range({id, id});
      if (!entry.empty() && entry[0].payload().data() == place.data() && size_ == place.size()) {
        room.committed = Hold::of(std::move(entry), 0);
        room.committed->fix();
      }
    } catch (const Error&) {  // The commit stands all the same.
    }
    if (!room.committed) empty_the_array();  // Its memory is no longer the entry's.
    return id;
  }

  PyStream stream_;
  Content fields_;
  ReserveOptions options_;
  std::size_t size_;
  std::shared_ptr<Room> room_;  // Each view shares it.
  nb::object lent_;
};

}  // namespace

void bind_reservations(nb::module_& module) {
  nb::class_<PyReservation>(module, "ReservationBase")
      .def(nb::init<const PyStream&, std::size_t, Content, std::size_t,
                    std::optional<std::uint64_t>, Duration>(),
           "stream"_a, "size"_a, "fields"_a, "align"_a, "max_length"_a.none(), "block"_a)
      .def("_view", &PyReservation::view, nb::sig("def _view(self) -> typing.Any"))
      .def("_lend", &PyReservation::lend)
      .def("_shrink", &PyReservation::shrink)
      .def("_is_open", &PyReservation::is_open)
      .def("_commit", &PyReservation::commit)
      .def("abandon", &PyReservation::abandon, "Gives the room back, and adds nothing.");
}

}  // namespace shmq::python
