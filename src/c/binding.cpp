#include "c/binding.hpp"

#include <cxxabi.h>

#include <array>
#include <cerrno>

namespace shmq::c {
namespace {

static_assert(SHMQ_E_STOPPED == -EINTR);

// So that keeping a message cannot fail.
constinit thread_local std::array<char, 1024> last_error{};

shmq_status report(shmq_status status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

}  // namespace

shmq_status report_exception() {
  try {
    throw;
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is being cancelled.
  } catch (const std::system_error& error) {
    const int value = error.code().value();
    return report(error.code().category() == error_category() ? value : -value, error.what());
  } catch (const std::bad_alloc&) {
    return report(-ENOMEM, "out of memory");
  } catch (const std::exception& error) {
    return report(-EIO, error.what());
  } catch (...) {
    return report(-EIO, "a callback threw something that is not a std::exception");
  }
}

void fail_null() { throw Error(Errc::invalid_argument, "a pointer that the call needs is NULL"); }

void fail_fields_and_payload() {
  throw Error(
      Errc::invalid_argument,
      "a message has fields or a raw payload; for both, add a last field named \"payload\"");
}

void fail_stopped() {
  throw Error(std::make_error_code(std::errc::interrupted), "a stop has ended the wait");
}

void copy_options(const void* given, void* known, std::size_t known_size) {
  std::size_t size = 0;
  std::memcpy(&size, given, sizeof size);
  if (size < sizeof size || size > 4096 || size % sizeof size != 0)
    throw Error(Errc::invalid_argument, "set the options' `size` to the size of their struct");
  const std::span bytes(static_cast<const char*>(given), size);
  if (size > known_size && std::ranges::any_of(bytes.subspan(known_size), std::identity()))
    throw Error(Errc::invalid_argument, "these options need a later version of the library");
  std::memcpy(known, given, std::min(size, known_size));
}

}  // namespace shmq::c

using namespace shmq;
using namespace shmq::c;

namespace {

const Entry& entry_of(const shmq_entry* entry) {
  return required(reinterpret_cast<const Entry*>(entry));
}

}  // namespace

const char* shmq_last_error() { return last_error.data(); }

shmq_bytes shmq_text(const char* text) { return {text, text == nullptr ? 0 : std::strlen(text)}; }

shmq_status shmq_stop_create(shmq_stop** stop) {
  return create(stop, [] { return std::stop_source(); });
}
void shmq_stop_free(shmq_stop* stop) { delete stop; }
void shmq_stop_request(shmq_stop* stop) { stop->source.request_stop(); }
void shmq_stop_request_from_signal(shmq_stop* stop) {
  stop->is_signalled.store(true, std::memory_order_relaxed);  // It guards no data.
}

shmq_status shmq_batch_create(shmq_batch** batch) {
  return create(batch, [] { return shmq_batch(); });
}
void shmq_batch_free(shmq_batch* batch) { delete batch; }
void shmq_batch_clear(shmq_batch* batch) { *batch = {}; }
size_t shmq_batch_size(const shmq_batch* batch) { return batch->size(); }
uint64_t shmq_batch_missed(const shmq_batch* batch) {
  return batch->entries.missed() + batch->messages.missed();
}

const shmq_entry* shmq_batch_entry(const shmq_batch* batch, size_t index) {
  if (index < batch->entries.size())
    return reinterpret_cast<const shmq_entry*>(&batch->entries[index]);
  return index == 0 ? reinterpret_cast<const shmq_entry*>(batch->single.get()) : nullptr;
}

shmq_id shmq_entry_id(const shmq_entry* entry) {
  const Id id = reinterpret_cast<const Entry*>(entry)->id();
  return {id.ms, id.seq};
}

uint32_t shmq_entry_deliveries(const shmq_entry* entry) {
  return reinterpret_cast<const Entry*>(entry)->deliveries();
}

shmq_status shmq_entry_payload(const shmq_entry* entry, shmq_bytes* payload) {
  return shmq_entry_find(entry, payload_field.data(), payload);
}

shmq_status shmq_entry_find(const shmq_entry* entry, const char* name, shmq_bytes* value) {
  bool is_found = false;  // A field that may be missing costs no exception.
  const shmq_status status = guard([&] {
    const std::optional<std::string_view> found = entry_of(entry).find(name_of(name));
    if (found) required(value) = bytes_of(*found);
    is_found = found.has_value();
  });
  if (status != SHMQ_OK || is_found) return status;
  return report(SHMQ_E_NO_SUCH_FIELD, "the entry has no field of that name");
}

shmq_status shmq_entry_fields(const shmq_entry* entry, shmq_field* fields, size_t capacity,
                              size_t* count) {
  return guard([&] {
    std::size_t index = 0;
    for (const Field& field : entry_of(entry)) {
      if (index < capacity)
        (&required(fields))[index] = {bytes_of(field.name), bytes_of(field.value)};
      ++index;
    }
    required(count) = index;
  });
}
