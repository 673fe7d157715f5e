// The gateway's port with TLS, and clients that verify its certificate.
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/write.hpp>

#include "common/tls.hpp"
#include "gateway/fixture.hpp"
#include "support/certificates.hpp"

namespace shmq::test {
namespace {

namespace asio = boost::asio;

class TlsWire {
 public:
  /// Throws if the handshake fails.
  TlsWire(const std::string& place, const common::TlsFiles& files)
      : context_(common::make_tls_context(common::TlsSide::client, files)) {
    const auto port = static_cast<std::uint16_t>(std::stoul(place.substr(place.rfind(':') + 1)));
    stream_.next_layer().connect({asio::ip::address_v4::loopback(), port});
    stream_.set_verify_callback(asio::ssl::host_name_verification("127.0.0.1"));
    stream_.handshake(asio::ssl::stream_base::client);
  }

  void send(const std::string& bytes) { asio::write(stream_, asio::buffer(bytes)); }
  /// This many bytes, or fewer and then the reason for the end.
  std::string receive(std::size_t size) {
    std::string bytes(size, '\0');
    boost::system::error_code error;
    bytes.resize(asio::read(stream_, asio::buffer(bytes), error));
    return error ? bytes + error.message() : bytes;
  }

 private:
  asio::io_context loop_;
  std::shared_ptr<common::TlsContext> context_;
  asio::ssl::stream<asio::ip::tcp::socket> stream_{loop_, *context_};
};

class GatewayTls : public Gateway {
 protected:
  /// Its Unix socket is for figure(), and `port` has TLS.
  void serve(const Words& more = {}) {
    Words options{"--socket",   scratch.path() / "socket", "--port",    "0",
                  "--tls-cert", identity.certificate,      "--tls-key", identity.key};
    options.insert(options.end(), more.begin(), more.end());
    start(options);
    const std::string sign = "on 127.0.0.1:";
    ASSERT_TRUE(eventually([&] { return gateway->output().find(sign) != std::string::npos; }));
    port = gateway->output().substr(gateway->output().find(sign) + 3);
    port.pop_back();
  }
  [[nodiscard]] bool complains(const std::string& words) const {
    return eventually([&] { return gateway->output().find(words) != std::string::npos; });
  }

  Authority authority;
  Authority::Identity identity = authority.issue("IP:127.0.0.1");
  common::TlsFiles trusting{.authorities = authority.certificate()};
  std::string port;
};

TEST_F(GatewayTls, CarriesLongPipelinesLargeValuesAndMessages) {
  serve();
  TlsWire wire(port, trusting);
  const std::string large = make_payload(1, 3 * mib);
  const std::string echo = '$' + std::to_string(large.size()) + "\r\n" + large + "\r\n";
  wire.send(repeat(encode({"ECHO", large}), 4) + repeat("PING\r\n", 10'000) + "BLPOP l 0\r\n");
  const std::string replies = repeat(echo, 4) + repeat("+PONG\r\n", 10'000);
  EXPECT_TRUE(wire.receive(replies.size()) == replies);

  ASSERT_TRUE(reaches("blocked_clients", 1));
  store.list("l").push(Side::left, "a");
  EXPECT_EQ(wire.receive(18), encode({"l", "a"}));
  wire.send("SUBSCRIBE c\r\n");
  EXPECT_HAS(wire.receive(30), "subscribe");
  EXPECT_EQ(connect().ask("PUBLISH c x"), ":1");
  EXPECT_EQ(wire.receive(31), encode({"message", "c", "x"}));

  wire.send("QUIT\r\n");
  EXPECT_EQ(wire.receive(100),
            "+OK\r\nEnd of file");  // Without close_notify it would be truncated.
}

TEST_F(GatewayTls, PutsBackWhatItPoppedForAClientThatLeft) {
  serve();
  List list = store.list("l");
  list.push(Side::left, make_payload(1, 30 * mib));
  {
    TlsWire wire(port, trusting);
    wire.send("LPOP l\r\n");
    EXPECT_EQ(wire.receive(1), "$");
  }
  ASSERT_TRUE(reaches("connected_clients", 1));
  EXPECT_EQ(list.length(), 1U);
}

TEST_F(GatewayTls, RunsNothingForAClientThatSpeaksPlainlyAndWaitsForNoneThatIsSilent) {
  serve();
  const Wire silent(port);
  Wire plain(port);
  EXPECT_HAS(plain.ask("SET k v"), "closed");
  EXPECT_TRUE(complains("TLS with 127.0.0.1"));
  TlsWire wire(port, trusting);
  wire.send("EXISTS k\r\n");
  EXPECT_EQ(wire.receive(4), ":0\r\n");
}

TEST_F(GatewayTls, AdmitsOnlyClientsWithAGoodCertificateIfItHasAuthorities) {
  const auto reply_to = [&](const std::optional<Authority::Identity>& client) {
    common::TlsFiles files = trusting;
    if (client) files = {client->certificate, client->key, trusting.authorities};
    try {
      TlsWire wire(port, files);
      wire.send("INCR n\r\n");
      return wire.receive(4);
    } catch (const boost::system::system_error& error) {
      return std::string(error.what());
    }
  };
  Authority stranger;
  for (const auto& [client, words] :
       std::vector<std::pair<std::optional<Authority::Identity>, std::string>>{
           {std::nullopt, "did not return a certificate"},
           {authority.issue("DNS:client", -1), "certificate has expired"},
           {stranger.issue("DNS:client"), "has failed"}}) {
    serve({"--tls-ca", authority.certificate()});
    EXPECT_NE(reply_to(client).front(), ':');
    EXPECT_TRUE(complains(words)) << gateway->output();
  }
  EXPECT_EQ(reply_to(authority.issue("DNS:client")), ":1\r\n");
}

TEST_F(GatewayTls, SaysWhatIsWrongWithItsFilesBeforeItListens) {
  const auto [certificate, key] = identity;
  const std::string other_key = authority.issue("DNS:other").key;
  for (const auto& [options, words] : std::vector<std::pair<Words, std::string>>{
           {{"--tls-cert", certificate, "--tls-key", other_key}, "--tls-key must hold"},
           {{"--tls-cert", certificate}, "without --tls-key"},
           {{"--tls-cert", key}, "must hold a certificate"},
           {{"--tls-cert", scratch.path() / "missing"}, "No such file"},
           {{"--tls-ca", certificate}, "needs --tls-cert"}}) {
    Words all{"--port", "0"};
    all.insert(all.end(), options.begin(), options.end());
    EXPECT_HAS(refusal(all), words);
  }
  EXPECT_HAS(refusal({"--tls-cert", certificate, "--tls-key", key}), "needs --port");
}

}  // namespace
}  // namespace shmq::test
