#include "api/plain_add.hpp"
#include "c/binding.hpp"

using namespace shmq;
using namespace shmq::c;

namespace {

// Whether the options matter only if the stream is full.
bool is_plain(const shmq_add_options& options) noexcept {
  return options.size == sizeof options && options.if_last_id == nullptr &&
         (options.max_length | options.id.ms | options.id.seq | options.token_producer.size |
          options.token.size) == 0;
}

void put_id(shmq_id* out, Id id) noexcept {
  if (out != nullptr) *out = {id.ms, id.seq};
}

template <class Add>
[[gnu::noinline]] void add_with(const shmq_add_options* given, shmq_id* out, Add add) {
  const shmq_add_options options = options_of(given);
  AddOptions known{.token = {view_of(options.token_producer), view_of(options.token)},
                   .max_length = unless_zero(options.max_length),
                   .block = Duration(options.block_ns),
                   .stop = token_of(options.stop)};
  if (id_of(options.id) != Id()) known.id = id_of(options.id);
  if (options.if_last_id != nullptr) known.if_last_id = id_of(*options.if_last_id);
  put_id(out, write_until(options.stop, [&] { return add(known); }));
}

// The commonest add is inlined here, which saves the call that converting the message has cost.
template <class Writer>
[[gnu::always_inline]] inline shmq_status add_one(Writer* writer, const shmq_message* given,
                                                  const shmq_add_options* options, shmq_id* out) {
  return guard([&]() __attribute__((always_inline)) {
    Writer& to = required(writer);
    with_message(
        given, [&](const Message& message) __attribute__((always_inline)) {
          if (Id id; (options == nullptr || is_plain(*options)) &&
                     detail::PlainAdd::attempt(to, message, id)) [[likely]] {
            return put_id(out, id);
          }
          add_with(options, out,
                   [&to, message](const AddOptions& with) { return to.add(message, with); });
        });
  });
}

Start start_of(const shmq_start_options* given) {
  const shmq_start_options options = options_of(given);
  return {enum_of(options.kind, Start::Kind::newest,
                  "a start's kind is SHMQ_START_AFTER, SHMQ_START_NOW or SHMQ_START_NEWEST"),
          id_of(options.after)};
}

}  // namespace

shmq_status shmq_store_open(const char* name, const shmq_store_options* options,
                            shmq_store** store) {
  return create(store, [&] {
    const shmq_store_options given = options_of(options);
    StoreOptions known;
    if (given.mode != 0)
      known.mode = static_cast<unsigned>(std::min<std::uint64_t>(given.mode, ~0U));
    if (given.group != nullptr) known.group = given.group;
    return Store::open(name_of(name), known);
  });
}
void shmq_store_free(shmq_store* store) { delete store; }
shmq_status shmq_store_sync(const shmq_store* store) {
  return guard([&] { required(store).sync(); });
}

shmq_status shmq_stream_open(const shmq_store* store, const char* name,
                             const shmq_stream_options* options, shmq_stream** stream) {
  return create(stream, [&] {
    const shmq_stream_options given = options_of(options);
    StreamOptions known{.capacity = unless_zero(given.capacity)};
    if (given.policy != 0)
      known.policy =
          enum_of(std::max<std::int64_t>(given.policy, 0) - 1, Policy::keep_all,
                  "a policy is SHMQ_RECYCLE_CONSUMED, SHMQ_DROP_OLDEST or SHMQ_KEEP_ALL");
    return required(store).stream(name_of(name), known);
  });
}
void shmq_stream_free(shmq_stream* stream) { delete stream; }
shmq_status shmq_stream_length(const shmq_stream* stream, uint64_t* length) {
  return guard([&] { required(length) = required(stream).length(); });
}
shmq_status shmq_stream_trim(const shmq_stream* stream, uint64_t max_length) {
  return guard([&] { required(stream).trim_to_length(max_length); });
}
shmq_status shmq_stream_destroy(const shmq_stream* stream) {
  return guard([&] { required(stream).destroy(); });
}

shmq_status shmq_stream_range(const shmq_stream* stream, shmq_id first, shmq_id last, size_t count,
                              shmq_batch* batch) {
  return guard([&] {
    shmq_batch& out = emptied(batch);
    out.entries = required(stream).range({id_of(first), id_of(last), count});
  });
}

shmq_status shmq_stream_add(const shmq_stream* stream, const shmq_message* message,
                            const shmq_add_options* options, shmq_id* id) {
  return add_one(stream, message, options, id);
}

shmq_status shmq_stream_add_batch(const shmq_stream* stream, const shmq_message* messages,
                                  size_t count, const shmq_add_options* options, shmq_id* id) {
  return guard([&] {
    const std::span given(count == 0 ? messages : &required(messages), count);
    Fields fields;
    for (const shmq_message& one : given) append_fields(one.fields, one.field_count, fields);
    boost::container::small_vector<Message, 64> known;
    const Field* next = fields.data();
    for (const shmq_message& one : given) {
      known.push_back(is_raw(one) ? Message::raw(view_of(one.payload))
                                  : Message(std::span(next, one.field_count)));
      next += one.field_count;
    }
    add_with(options, id, [&](const AddOptions& with) {
      return required(stream).add_batch({known.data(), known.size()}, with);
    });
  });
}

shmq_status shmq_stream_schedule(const shmq_stream* stream, const shmq_message* message,
                                 int64_t delay_ns) {
  return guard([&] {
    with_message(message, [&](const Message& known) {
      required(stream).schedule(known, Duration(delay_ns));
    });
  });
}

shmq_status shmq_stream_request(const shmq_stream* stream, const shmq_message* message,
                                int64_t timeout_ns, shmq_stop* stop_or_null, shmq_batch* batch) {
  return guard([&] {
    shmq_batch& out = emptied(batch);
    read_until(stop_or_null, out, [&] {
      const std::optional<Response> response = with_message(message, [&](const Message& known) {
        return required(stream).request(known, {Duration(timeout_ns), token_of(stop_or_null)});
      });
      if (response) out.single = std::make_shared<const Response>(*response);
    });
  });
}

shmq_status shmq_producer_open(const shmq_stream* stream, shmq_producer** producer) {
  return create(producer, [&] { return required(stream).producer(); });
}
void shmq_producer_free(shmq_producer* producer) { delete producer; }
shmq_status shmq_producer_add(shmq_producer* producer, const shmq_message* message,
                              const shmq_add_options* options, shmq_id* id) {
  return add_one(producer, message, options, id);
}

shmq_status shmq_stream_reserve(const shmq_stream* stream, size_t size,
                                const shmq_reserve_options* options,
                                shmq_reservation** reservation) {
  return create(reservation, [&] {
    const shmq_reserve_options given = options_of(options);
    Fields fields;
    append_fields(given.fields, given.field_count, fields);
    const ReserveOptions known{.fields = {fields.begin(), fields.end()},
                               .align = given.align == 0 ? payload_alignment : given.align,
                               .block = Duration(given.block_ns),
                               .stop = token_of(given.stop)};
    return write_until(given.stop, [&] { return required(stream).reserve(size, known); });
  });
}
void shmq_reservation_free(shmq_reservation* reservation) { delete reservation; }
void* shmq_reservation_data(const shmq_reservation* reservation) {
  return reservation->bytes().data();
}
shmq_status shmq_reservation_shrink(shmq_reservation* reservation, size_t size) {
  return guard([&] { required(reservation).shrink(size); });
}
shmq_status shmq_reservation_commit(shmq_reservation* reservation, const shmq_add_options* options,
                                    shmq_id* id) {
  return guard([&] {
    add_with(options, id,
             [&](const AddOptions& with) { return required(reservation).commit(with); });
  });
}

shmq_status shmq_reader_open(const shmq_stream* stream, const shmq_start_options* start,
                             shmq_reader** reader) {
  return create(reader, [&] { return required(stream).reader(start_of(start)); });
}
void shmq_reader_free(shmq_reader* reader) { delete reader; }
shmq_status shmq_reader_read(shmq_reader* reader, const shmq_read_options* options,
                             shmq_batch* batch) {
  return read_with(options, 64, batch, [&](const ReadOptions& with, shmq_batch& out) {
    out.entries = required(reader).read(with);
  });
}
shmq_status shmq_reader_skip_to_newest(shmq_reader* reader, uint64_t* skipped) {
  return guard([&] { put_optional(skipped, required(reader).skip_to_newest()); });
}

shmq_status shmq_group_open(const shmq_stream* stream, const char* name,
                            const shmq_start_options* start, shmq_group** group) {
  return create(group, [&] { return required(stream).group(name_of(name), start_of(start)); });
}
