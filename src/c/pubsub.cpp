#include "c/binding.hpp"

using namespace shmq;
using namespace shmq::c;

shmq_status shmq_publish(const shmq_store* store, const char* channel, shmq_bytes payload,
                         size_t* receivers) {
  return guard([&] {
    put_optional(receivers, required(store).publish(name_of(channel), view_of(payload)));
  });
}

shmq_status shmq_subscriber_open(const shmq_store* store, const shmq_buffer_options* options,
                                 shmq_subscriber** subscriber) {
  return create(subscriber, [&] {
    return required(store).subscriber({unless_zero(options_of(options).capacity)});
  });
}
void shmq_subscriber_free(shmq_subscriber* subscriber) { delete subscriber; }

shmq_status shmq_subscribe(shmq_subscriber* subscriber, const char* channel) {
  return guard([&] { required(subscriber).subscribe(name_of(channel)); });
}
shmq_status shmq_subscribe_pattern(shmq_subscriber* subscriber, const char* pattern) {
  return guard([&] { required(subscriber).subscribe_pattern(name_of(pattern)); });
}
shmq_status shmq_unsubscribe(shmq_subscriber* subscriber, const char* channel) {
  return guard([&] { required(subscriber).unsubscribe(name_of(channel)); });
}
shmq_status shmq_unsubscribe_pattern(shmq_subscriber* subscriber, const char* pattern) {
  return guard([&] { required(subscriber).unsubscribe_pattern(name_of(pattern)); });
}

shmq_status shmq_subscriber_receive(shmq_subscriber* subscriber, const shmq_read_options* options,
                                    shmq_batch* batch) {
  return read_with(options, 64, batch, [&](const ReadOptions& with, shmq_batch& out) {
    out.messages = required(subscriber).receive(with);
  });
}

shmq_status shmq_batch_publication(const shmq_batch* batch, size_t index,
                                   shmq_publication* publication) {
  return guard([&] {
    const Publications& messages = required(batch).messages;
    if (index >= messages.size())
      throw Error(Errc::invalid_argument, "the batch has no message at this index");
    const Publication one = messages[index];
    required(publication) = {bytes_of(one.channel), bytes_of(one.payload),
                             one.pattern ? bytes_of(*one.pattern) : shmq_bytes{}};
  });
}
