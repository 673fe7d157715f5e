// A plug-in with its own copy of the library, linked with no special flags.
#include <optional>

#include <shmq/shmq.hpp>

namespace {

std::optional<shmq::Store> kept_store;
std::optional<shmq::Stream> kept_stream;

}  // namespace

/// Adds `name` to the stream of that name and to the stream "common", and publishes it. Returns
/// whether an error of the library is recognised here too.
extern "C" bool use_store(const char* path, const char* name) {
  if (!kept_store) kept_stream = kept_store.emplace(shmq::Store::open(path)).stream(name);
  kept_stream->add({{"from", name}});
  kept_store->publish("news", name);
  const shmq::Stream common = shmq::Store::open(path).stream("common");
  common.add({{"from", name}});
  return common.try_add({{"from", name}}, {.id = shmq::Id{1, 1}}).error == shmq::Errc::id_too_small;
}
