// What the calls of shmq.h share: the handles, and the translation of errors, options and bytes.
#pragma once

#include <shmq/shmq.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include <shmq/shmq.hpp>
#include <shmq/wait_hook.hpp>

#include <boost/container/small_vector.hpp>

// NOLINTBEGIN(readability-identifier-naming): shmq.h names them.
struct shmq_store : shmq::Store {};
struct shmq_stream : shmq::Stream {};
struct shmq_producer : shmq::Producer {};
struct shmq_reservation : shmq::Reservation {};
struct shmq_reader : shmq::Reader {};
struct shmq_group : shmq::Group {};
struct shmq_consumer : shmq::Consumer {};
struct shmq_list : shmq::List {};
struct shmq_subscriber : shmq::Subscriber {};

struct shmq_stop {
  /// Carries out a signal handler's request, which cannot take the source's lock itself.
  bool is_requested() noexcept {
    if (is_signalled.load(std::memory_order_relaxed)) source.request_stop();  // It guards no data.
    return source.stop_requested();
  }

  std::stop_source source;
  std::atomic<bool> is_signalled = false;
};

/// At most one of the three has anything.
struct shmq_batch {
  [[nodiscard]] std::size_t size() const noexcept {
    return entries.size() + messages.size() + (single ? 1 : 0);
  }

  shmq::Batch entries;
  shmq::Publications messages;
  std::shared_ptr<const shmq::Entry> single;
};
// NOLINTEND(readability-identifier-naming)

namespace shmq::c {

/// Inside a handler: keeps the exception's message for shmq_last_error(), and returns its code.
shmq_status report_exception();
[[noreturn]] void fail_null();
[[noreturn]] void fail_stopped();
[[noreturn]] void fail_fields_and_payload();

template <class Call>
[[gnu::always_inline]] inline shmq_status guard(Call call) {
  try {
    call();
    return SHMQ_OK;
  } catch (...) {
    return report_exception();
  }
}

template <class T>
T& required(T* pointer) {
  if (pointer == nullptr) [[unlikely]]
    fail_null();
  return *pointer;
}

template <class Out, class T>
void put_optional(Out* out, T value) noexcept {
  if (out != nullptr) *out = static_cast<Out>(value);
}

template <class Handle, class Make>
shmq_status create(Handle** out, Make make) {
  return guard([&] {
    Handle*& place = required(out);
    place = new Handle{make()};
  });
}

inline std::string_view name_of(const char* text) { return &required(text); }
inline std::string_view view_of(shmq_bytes bytes) {
  if (bytes.data == nullptr && bytes.size != 0) [[unlikely]]
    fail_null();
  return {static_cast<const char*>(bytes.data), bytes.size};
}
inline shmq_bytes bytes_of(std::string_view view) noexcept { return {view.data(), view.size()}; }
inline Id id_of(shmq_id id) noexcept { return {id.ms, id.seq}; }
inline std::optional<std::uint64_t> unless_zero(std::uint64_t number) noexcept {
  return number == 0 ? std::nullopt : std::optional(number);
}
/// Zero stands for `usual`.
inline Duration duration_of(std::int64_t ns, Duration usual) noexcept {
  return ns == 0 ? usual : Duration(std::max<std::int64_t>(ns, 0));
}
inline std::stop_token token_of(const shmq_stop* stop) noexcept {
  return stop == nullptr ? std::stop_token() : stop->source.get_token();
}

/// Copies as much as the caller's version of a struct has. Refuses options of a later version.
void copy_options(const void* given, void* known, std::size_t known_size);

template <class Options>
Options options_of(const Options* given) {
  if (given != nullptr && given->size == sizeof(Options)) [[likely]]
    return *given;
  Options known{};
  if (given != nullptr) copy_options(given, &known, sizeof known);
  return known;
}

using Fields = boost::container::small_vector<Field, 16>;

inline void append_fields(const shmq_field* fields, std::size_t count, Fields& out) {
  for (std::size_t index = 0; index < count; ++index)
    out.push_back({view_of((&required(fields))[index].name), view_of(fields[index].value)});
}

inline bool is_raw(const shmq_message& message) {
  if (message.field_count != 0 && message.payload.size != 0) [[unlikely]]
    fail_fields_and_payload();
  return message.field_count == 0;
}

/// Calls `use` with the message as C++ has it.
template <class Use>
[[gnu::always_inline]] inline auto with_message(const shmq_message* given, Use use) {
  const shmq_message& message = required(given);
  if (is_raw(message)) return use(Message::raw(view_of(message.payload)));
  std::vector<Field> many;
  alignas(Field) std::array<std::byte, Fields::static_capacity * sizeof(Field)> few;
  auto* fields = reinterpret_cast<Field*>(few.data());
  if (message.field_count > Fields::static_capacity) [[unlikely]] {
    many.resize(message.field_count);
    fields = many.data();
  }
  for (std::size_t index = 0; index < message.field_count; ++index) {
    const shmq_field& field = (&required(message.fields))[index];
    std::construct_at(fields + index, Field{view_of(field.name), view_of(field.value)});
  }
  return use(Message(std::span<const Field>(fields, message.field_count)));
}

/// While it lives, this thread's waits notice shmq_stop_request_from_signal().
class SignalWatch final : WaitHook {
 public:
  explicit SignalWatch(shmq_stop* stop) noexcept : stop_(stop) {}
  Duration while_waiting() noexcept override {
    return stop_ == nullptr || stop_->is_requested() ? forever : std::chrono::milliseconds(40);
  }

 private:
  shmq_stop* stop_;
};

/// For a call that waits for room.
template <class Write>
auto write_until(shmq_stop* stop, Write write) {
  if (stop == nullptr) return write();
  const SignalWatch watch(stop);
  try {
    return write();
  } catch (const Error& error) {
    if (error.code() == Errc::full && stop->is_requested()) fail_stopped();
    throw;
  }
}

/// For a call that waits for something to put in the batch.
template <class Read>
void read_until(shmq_stop* stop, shmq_batch& batch, Read read) {
  if (stop == nullptr) return read();
  const SignalWatch watch(stop);
  read();
  if (batch.size() == 0 && shmq_batch_missed(&batch) == 0 && stop->is_requested()) fail_stopped();
}

inline shmq_batch& emptied(shmq_batch* batch) { return required(batch) = {}; }

/// `read` is given the options and the emptied batch.
template <class Read>
shmq_status read_with(const shmq_read_options* given, std::size_t usual_count, shmq_batch* out,
                      Read read) {
  return guard([&] {
    shmq_batch& batch = emptied(out);
    const shmq_read_options options = options_of(given);
    read_until(options.stop, batch, [&] {
      read(ReadOptions{options.count == 0 ? usual_count : options.count, Duration(options.block_ns),
                       token_of(options.stop), duration_of(options.spin_ns, default_spin)},
           batch);
    });
  });
}

/// `value` must be from zero to `last`.
template <class Enum>
Enum enum_of(std::int64_t value, Enum last, const char* rule) {
  if (value < 0 || value > static_cast<std::int64_t>(last))
    throw Error(Errc::invalid_argument, rule);
  return static_cast<Enum>(value);
}

}  // namespace shmq::c
