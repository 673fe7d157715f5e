// How the bridge reaches a server: through TLS, and at any of its host's addresses.
#include <sys/mount.h>

#include "bridge/fixture.hpp"
#include "support/certificates.hpp"
#include "surroundings/volume.hpp"

namespace shmq::test::bridging {
namespace {

class BridgeTlsTest : public BridgeTest {
 protected:
  void serve(const Authority::Identity& identity, const char* verifies_clients = "no") {
    server.emplace(program, false, tls_options(secure, identity, verifies_clients));
  }
  [[nodiscard]] Strings tls_options(const Port& port, const Authority::Identity& identity,
                                    const char* verifies_clients = "no") const {
    return {"--tls-port",         port.number(),   "--tls-cert-file",    identity.certificate,
            "--tls-key-file",     identity.key,    "--tls-ca-cert-file", authority.certificate(),
            "--tls-auth-clients", verifies_clients};
  }
  [[nodiscard]] std::string url(const std::string& host = "127.0.0.1") const {
    return "rediss://" + host + ':' + secure.number();
  }
  [[nodiscard]] Strings push_to(const std::string& to) const {
    return {"push", "s", to, "--name", "out"};
  }

  Authority authority;
  const Strings trusting{"--tls-ca", authority.certificate()};
  const Port secure;
};

TEST_F(BridgeTlsTest, CopiesBothWaysAndOutlastsARestart) {
  serve(authority.issue("IP:127.0.0.1"));
  add(5000);
  add_keyed(stream, ++added, 4 * mib, {.id = Id{5001, 0}});
  const Bridge pusher(store, push_to(url()) + trusting);
  ASSERT_TRUE(remote_reaches(added)) << pusher.output();
  server->restart();
  add(10);
  ASSERT_TRUE(remote_reaches(added)) << pusher.output();
  EXPECT_TRUE(is_copied());

  const Bridge puller(store, Strings{"pull", url(), "copy", "--key", "s"} + trusting);
  const Stream copy = store.stream("copy");
  ASSERT_TRUE(eventually([&] { return copy.length() == added; })) << puller.output();
  EXPECT_TRUE(same(content_of(copy), content_of(stream)));
  EXPECT_TRUE(pusher.stops_cleanly());
  EXPECT_TRUE(puller.stops_cleanly());
}

TEST_F(BridgeTlsTest, SendsNothingToAServerWhoseCertificateIsWrong) {
  Authority stranger;
  add(1);
  for (const auto& [identity, words] : std::vector<std::pair<Authority::Identity, std::string>>{
           {authority.issue("DNS:elsewhere.invalid,IP:127.0.0.2"), "hostname mismatch"},
           {authority.issue("IP:127.0.0.1", -1), "certificate has expired"},
           {stranger.issue("IP:127.0.0.1"), "is refused"}}) {
    serve(identity);
    EXPECT_TRUE(Bridge(store, push_to(url()) + trusting, "sesame").ends_with(1, words));
    EXPECT_FALSE(server->says({"INFO", "commandstats"}, "cmdstat_auth"));
    EXPECT_EQ(remote_length(), 0U);
  }
  const Bridge careless(store, push_to(url()) + Strings{"--tls-no-verify"});
  EXPECT_TRUE(remote_reaches(1)) << careless.output();
}

TEST_F(BridgeTlsTest, TrustsOnlyTheSystemsAuthoritiesByDefault) {
  serve(authority.issue("IP:127.0.0.1"));
  add(1);
  EXPECT_TRUE(Bridge(store, push_to(url())).ends_with(1, "is refused"));
  const Bridge pusher(store, push_to(url()), "",
                      [&] { ::setenv("SSL_CERT_FILE", authority.certificate().c_str(), 1); });
  EXPECT_TRUE(remote_reaches(1)) << pusher.output();
}

TEST_F(BridgeTlsTest, ShowsItsCertificateToAServerThatAsks) {
  serve(authority.issue("IP:127.0.0.1"), "yes");
  add(1);
  EXPECT_TRUE(Bridge(store, push_to(url()) + trusting).ends_with(1, "certificate required"));
  const auto [certificate, key] = authority.issue("DNS:bridge");
  const Bridge pusher(
      store, push_to(url()) + trusting + Strings{"--tls-cert", certificate, "--tls-key", key});
  EXPECT_TRUE(remote_reaches(1)) << pusher.output();
}

TEST_F(BridgeTlsTest, FollowsAClusterThatNamesItsNodesByAddress) {
  const Authority::Identity identity = authority.issue("DNS:localhost");
  const Port other;
  const Strings clustered{"--tls-cluster", "yes"};
  Server first(program, true, tls_options(secure, identity) + clustered);
  Server owner(program, true, tls_options(other, identity) + clustered);
  owner.call({"CLUSTER", "ADDSLOTSRANGE", "0", "16383"});
  first.call({"CLUSTER", "MEET", "127.0.0.1", other.number(), owner.bus.number()});
  add(3);
  const Bridge pusher(store, push_to(url("localhost")) + trusting);
  ASSERT_TRUE(gets_sent()) << pusher.output();
  EXPECT_TRUE(eventually([&] { return content_of(owner) == content_of(stream); }));
}

TEST_F(BridgeTest, TriesEveryAddressOfItsHost) {
  if (!is_allowed(enter_private_mounts)) GTEST_SKIP() << "a private mount needs CAP_SYS_ADMIN";
  // The resolver puts this address first. It is bound here, and nothing listens on it.
  const Descriptor deaf(::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in6 first{AF_INET6, server->port.address().sin_port, 0, in6addr_loopback, 0};
  if (::bind(deaf.get(), reinterpret_cast<const sockaddr*>(&first), sizeof first) != 0) {
    GTEST_SKIP() << "the port is not to be had on IPv6 loopback";
  }
  const std::string hosts = scratch.path() / "hosts";
  std::ofstream(hosts) << "::1 localhost\n127.0.0.1 localhost\n";
  add(1);
  const Bridge pusher(store, {"push", "s", "redis://localhost:" + server->port.number()}, "", [&] {
    if (!enter_private_mounts() ||
        ::mount(hosts.c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr) != 0) {
      throw std::system_error(errno, std::generic_category(), "mount");
    }
  });
  EXPECT_TRUE(remote_reaches(1)) << pusher.output();
  EXPECT_EQ(pusher.output().find("trying again"), std::string::npos) << pusher.output();
}

}  // namespace
}  // namespace shmq::test::bridging
