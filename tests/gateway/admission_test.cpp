// Who may use a port that has no password.
#include <pwd.h>
#include <unistd.h>

#include <filesystem>

#include "gateway/fixture.hpp"

namespace shmq::test {
namespace {

class Admission : public Gateway {
 protected:
  void SetUp() override {
    const passwd* const account = ::getpwnam("nobody");
    if (::geteuid() != 0 || account == nullptr || ::seteuid(account->pw_uid) != 0) {
      GTEST_SKIP() << "acting as the user nobody needs root";
    }
    ASSERT_EQ(::seteuid(0), 0);
    nobody = account->pw_uid;
    nobodys_group = account->pw_gid;
  }

  /// A socket belongs to the user who made it.
  [[nodiscard]] static Wire connect_as(uid_t user, const std::string& address) {
    EXPECT_EQ(::seteuid(user), 0);
    Wire wire(address);
    EXPECT_EQ(::seteuid(0), 0);
    return wire;
  }

  void set_access(uid_t owner, gid_t group, unsigned mode) const {
    ASSERT_EQ(::chown((path / "store").c_str(), owner, group), 0);
    std::filesystem::permissions(path / "store", std::filesystem::perms{mode});
  }

  void expect_only_root_at(const std::string& address) const {
    EXPECT_EQ(connect_as(0, address).ask("PING"), "+PONG");
    Wire stranger = connect_as(nobody, address);
    EXPECT_HAS(stranger.ask("SET k v"), "-DENIED the store's mode does not admit user");
    EXPECT_EQ(stranger.receive(), "closed");
    EXPECT_FALSE(store.keys().exists("k"));
  }

  uid_t nobody = 0;
  gid_t nobodys_group = 0;
};

TEST_F(Admission, APrivateStoreStaysPrivateOnIpv4) {
  start({"--port", "0"});
  expect_only_root_at(place);
  EXPECT_HAS(gateway->output(), "refused a connection from 127.0.0.1:");
}

TEST_F(Admission, APrivateStoreStaysPrivateOnIpv6) {
  try {
    start({"--port", "0", "--bind", "::1"});
  } catch (const std::runtime_error& error) {
    GTEST_SKIP() << error.what();
  }
  expect_only_root_at(place);
  start({"--port", "0"});
  expect_only_root_at("[::ffff:127.0.0.1]" + place.substr(place.rfind(':')));
}

TEST_F(Admission, FollowsTheStoresModeAsItChanges) {
  start({"--port", "0"});
  const auto admits = [&](uid_t owner, gid_t group, unsigned mode) {
    set_access(owner, group, mode);
    return connect_as(nobody, place).ask("PING") == "+PONG";
  };
  EXPECT_TRUE(admits(nobody, 0, 0600));
  EXPECT_TRUE(admits(0, nobodys_group, 0660));
  EXPECT_TRUE(admits(0, 0, 0666));
  EXPECT_FALSE(admits(0, 0, 0660));
  EXPECT_FALSE(admits(0, nobodys_group, 0644));
  EXPECT_FALSE(admits(0, nobodys_group, 0606));
  EXPECT_FALSE(admits(nobody, nobodys_group, 0466));
}

TEST_F(Admission, APasswordAdmitsAnyUser) {
  start({"--port", "0"}, {"SHMQ_SERVE_PASSWORD=sesame"});
  EXPECT_EQ(connect_as(nobody, place).ask("AUTH sesame"), "+OK");
}

// The kernel can show such a socket as root's.
TEST_F(Admission, RunsNothingForAClientThatClosedBeforeItWasAccepted) {
  start({"--port", "0"});
  gateway->process.pause();
  connect_as(nobody, place).send("SET k v\r\n");
  gateway->process.resume();
  EXPECT_EQ(figure("rejected_connections"), 1U);
  EXPECT_HAS(gateway->output(), "cannot find out");
  EXPECT_FALSE(store.keys().exists("k"));
}

}  // namespace
}  // namespace shmq::test
