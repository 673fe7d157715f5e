#include "c/binding.hpp"

using namespace shmq;
using namespace shmq::c;

namespace {

Side side_of(int side) { return enum_of(side, Side::right, "a side is SHMQ_LEFT or SHMQ_RIGHT"); }

std::shared_ptr<const Entry> raw_entry(std::string bytes) {
  const auto both = std::make_shared<std::pair<std::string, Entry>>(std::move(bytes), Entry());
  both->second = {{}, Entry::Kind::raw, std::as_bytes(std::span(both->first)), 0};
  return {both, &both->second};
}

}  // namespace

shmq_status shmq_list_open(const shmq_store* store, const char* name,
                           const shmq_buffer_options* options, shmq_list** list) {
  return create(list, [&] {
    return required(store).list(name_of(name), {unless_zero(options_of(options).capacity)});
  });
}
void shmq_list_free(shmq_list* list) { delete list; }
shmq_status shmq_list_length(shmq_list* list, uint64_t* length) {
  return guard([&] { required(length) = required(list).length(); });
}

shmq_status shmq_list_push(shmq_list* list, int side, shmq_bytes element,
                           const shmq_wait_options* options) {
  return guard([&] {
    const shmq_wait_options given = options_of(options);
    write_until(given.stop, [&] {
      required(list).push(side_of(side), view_of(element),
                          {Duration(given.block_ns), token_of(given.stop)});
    });
  });
}

shmq_status shmq_list_pop(shmq_list* list, int side, const shmq_read_options* options,
                          shmq_batch* batch) {
  return read_with(options, 1, batch, [&](const ReadOptions& with, shmq_batch& out) {
    out.entries = required(list).pop_batch(side_of(side), with);
  });
}

shmq_status shmq_list_move(shmq_list* list, int from, shmq_list* target, int to,
                           const shmq_wait_options* options, shmq_batch* batch) {
  return guard([&] {
    shmq_batch& out = emptied(batch);
    const shmq_wait_options given = options_of(options);
    read_until(given.stop, out, [&] {
      std::optional<std::string> moved = write_until(given.stop, [&] {
        return required(list).move_to(required(target), side_of(from), side_of(to),
                                      {Duration(given.block_ns), token_of(given.stop)});
      });
      if (moved) out.single = raw_entry(std::move(*moved));
    });
  });
}

shmq_status shmq_list_remove(shmq_list* list, shmq_bytes element, size_t count, uint64_t* removed) {
  return guard([&] { put_optional(removed, required(list).remove(view_of(element), count)); });
}
