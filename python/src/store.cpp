#include "handles.hpp"

namespace shmq::python {
namespace {

std::optional<SyncPolicy> sync_policy_of(nb::handle source) {
  if (source.is_none()) return std::nullopt;
  if (!PyUnicode_Check(source.ptr()))
    return SyncPolicy::every(std::chrono::ceil<std::chrono::milliseconds>(duration_of(source)));
  return find_word("'always', 'never'", source) == 0 ? SyncPolicy::always() : SyncPolicy::never();
}

PyStream stream_in(const Store& store, Stream stream) {
  const std::size_t identity =
      std::hash<std::string>()(store.path().native() + '/' + stream.name());
  return {std::move(stream), {identity | 1, store.is_durable()}};
}

}  // namespace

void bind_store(nb::module_& module) {
  nb::class_<PyStore> type(module, "StoreBase");
  add_closing_with_store(type);
  type.def(
          "__init__",
          [](PyStore* self, std::string_view name, Integer<unsigned, "mode"> mode,
             const std::optional<std::string>& group, nb::handle sync) {
            const StoreOptions options{mode, group, sync_policy_of(sync)};
            const Call call;
            new (self) PyStore{Store::open(name, options)};
          },
          "name"_a, "mode"_a, "group"_a.none(), "sync"_a.none())
      .def("_path", [](const PyStore& self) { return self.path().native(); })
      .def_prop_ro(
          "is_durable", [](const PyStore& self) { return self.is_durable(); },
          "Whether it is on a disk, and so outlives a reboot.")
      .def("sync", &Store::sync, WithoutGil(),
           "Waits until all that any process had written is on the disk.")
      .def(
          "rename", &Store::rename, "old"_a, "new"_a, WithoutGil(),
          "Renames a key of any type, replacing any that has the new name. False if there is none.")
      .def("stream_names", &Store::stream_names, WithoutGil())
      .def("destroy_stream", &Store::destroy_stream, "name"_a, WithoutGil(),
           "Deletes a stream with its groups. False if there was none.")
      .def(
          "publish",
          [](const PyStore& self, std::string_view channel, Value message) {
            return run(message.size() >= long_copy_bytes,
                       [&] { return self.publish(channel, message); });
          },
          "channel"_a, "message"_a,
          "Sends to the channel's subscribers, and returns how many there were. It never waits.")
      .def(
          "channels",
          [](const PyStore& self, std::optional<std::string_view> pattern) {
            return self.channels(pattern);
          },
          "pattern"_a = nb::none(), WithoutGil(), "The channels that have a subscriber by name.")
      .def(
          "subscriber_count",
          [](const PyStore& self, std::string_view channel) {
            return self.subscriber_count(channel);
          },
          "channel"_a, WithoutGil())
      .def(
          "_stream",
          [](const PyStore& self, std::string_view name, MaybeCapacity capacity,
             std::optional<Policy> policy, const std::vector<std::string>& groups) {
            return stream_in(self, self.stream(name, {capacity, policy, groups}));
          },
          "name"_a, "capacity"_a.none(), "policy"_a.none(), "groups"_a, WithoutGil())
      .def(
          "_find_stream",
          [](const PyStore& self, std::string_view name) {
            const std::optional<Stream> found = self.find_stream(name);
            return found ? std::optional(stream_in(self, *found)) : std::nullopt;
          },
          WithoutGil());

  module.def("_move_entries_to_private_memory", move_holds_to_private_memory);
  module.def(
      "_remove_store",
      [](std::string_view name, bool force) {
        return remove_store(name, force ? RemoveIf::always : RemoveIf::finished);
      },
      WithoutGil());
}

}  // namespace shmq::python
