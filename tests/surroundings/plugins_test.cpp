// Several copies of the library in one process.
#include <dlfcn.h>

#include "support/support.hpp"
#include "support/trials.hpp"

namespace shmq::test {
namespace {

class PluginTest : public StoreTest {
 protected:
  /// Each name is a file of its own, and so a copy of its own to the loader.
  [[nodiscard]] void* load(const std::string& name, int scope) const {
    const std::filesystem::path file = folder_ / (name + ".so");
    std::filesystem::copy_file(SHMQ_PLUGIN, file, std::filesystem::copy_options::skip_existing);
    void* const plugin = ::dlopen(file.c_str(), RTLD_NOW | scope);
    // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
    if (plugin == nullptr) throw std::runtime_error(::dlerror());
    return plugin;
  }

  void use(void* plugin, const std::string& name) const {
    const auto call =
        reinterpret_cast<bool (*)(const char*, const char*)>(::dlsym(plugin, "use_store"));
    require(call(path.c_str(), name.c_str()), "the plug-in does not recognise an error");
  }

  void SetUp() override { std::filesystem::create_directory(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

 private:
  // Beside the plug-in, since /dev/shm may forbid running code.
  std::filesystem::path folder_ =
      std::filesystem::path(SHMQ_PLUGIN).parent_path() / scratch.path().filename();
};

TEST_F(PluginTest, FortyCopiesEachKeepToTheirOwnStream) {
  constexpr std::size_t copies = 40;
  constexpr std::size_t rounds = 5;
  Subscriber subscriber = store.subscriber();
  subscriber.subscribe("news");
  for (const int scope : {RTLD_LOCAL, RTLD_GLOBAL}) {
    const auto name_of = [scope](std::size_t copy) {
      return std::to_string(scope) + '-' + std::to_string(copy);
    };
    Child host([&] {
      std::vector<void*> plugins;
      while (plugins.size() < copies) plugins.push_back(load(name_of(plugins.size()), scope));
      for (std::size_t turn = 0; turn < rounds * copies; ++turn) {
        use(plugins[turn % copies], name_of(turn % copies));
      }
    });
    ASSERT_TRUE(host.succeeds());
    for (std::size_t copy = 0; copy < copies; ++copy) {
      const Batch batch = store.stream(name_of(copy)).range();
      EXPECT_EQ(batch.size(), rounds);
      for (const Entry& entry : batch) EXPECT_EQ(entry["from"], name_of(copy));
    }
    EXPECT_EQ(subscriber.receive({.count = all}).size(), rounds * copies);
  }
  EXPECT_EQ(store.stream("common").length(), 2 * rounds * copies);
}

TEST_F(PluginTest, LoadsAndUnloadsAnyNumberOfTimesAndLeavesForkWorking) {
  Child host([&] {
    for (int round = 0; round < 200; ++round) {
      const std::string name = std::to_string(round % 3);
      void* const plugin = load(name, RTLD_LOCAL);
      use(plugin, name);
      ASSERT_EQ(::dlclose(plugin), 0);
    }
    EXPECT_TRUE(Child([&] { use(load("0", RTLD_LOCAL), "0"); }).succeeds());
  });
  ASSERT_TRUE(host.succeeds());
  EXPECT_EQ(store.stream("common").length(), 201U);
}

}  // namespace
}  // namespace shmq::test
