#include "gateway/connection.hpp"

#include <poll.h>

#include <boost/asio/post.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/write.hpp>

namespace shmq::gateway {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

/// Lives as long as a handler or the syncer refers to it.
class Connection : public Link, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Hub& hub, Clients& clients, Arrival& arrival)
      : socket(std::move(arrival.socket)),
        client(hub, clients, *this, std::move(arrival.address)),
        is_tcp_(arrival.is_tcp) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  virtual void start() { take_turn(); }

  void schedule() final {
    if (std::exchange(is_scheduled_, true)) return;
    asio::post(socket.get_executor(), [self = shared_from_this()] {
      self->is_scheduled_ = false;
      self->take_turn();
    });
  }

  std::shared_ptr<void> owner() final { return shared_from_this(); }

  [[nodiscard]] bool is_tcp() const noexcept final { return is_tcp_; }

  bool has_hung_up() final {
    pollfd watched{socket.native_handle(), POLLRDHUP, 0};
    return ::poll(&watched, 1, 0) > 0;
  }

  Socket socket;
  Client client;

 protected:
  // All the requests of one read are answered with one write.
  void take_turn() {
    if (!socket.is_open()) return;
    for (bool has_more = true; has_more;) {
      has_more = client.run();
      flush();
      if (!client.unsent().empty()) break;
    }
    client.enforce_buffer_limit();
    if (client.has_said_all()) end_output();
    if (client.is_finished()) {
      error_code ignored;
      socket.close(ignored);
    } else if (!is_reading && client.wants_input()) {
      is_reading = true;
      read();
    }
    client.hub.room.serve_due();
    client.hub.room.attach_lasting();
  }

  template <class Stream>
  void read_from(Stream& stream) {
    const std::span<char> room = client.input_room();
    stream.async_read_some(asio::buffer(room.data(), room.size()),
                           [self = shared_from_this()](const error_code& error, std::size_t bytes) {
                             self->is_reading = false;
                             if (error) {
                               self->client.input_ended();
                             } else {
                               self->client.received(bytes);
                             }
                             self->take_turn();
                           });
  }

  bool is_reading = false;
  /// While it is set, flush() does nothing. Whatever clears it takes a turn.
  bool is_writing = false;

 private:
  virtual void read() = 0;
  virtual void flush() = 0;
  virtual void end_output() = 0;

  bool is_tcp_;
  bool is_scheduled_ = false;
};

class PlainConnection final : public Connection {
 public:
  using Connection::Connection;

 private:
  void read() override { read_from(socket); }

  void flush() override {
    while (!client.unsent().empty() && !is_writing) {
      error_code error;
      const std::size_t bytes = socket.write_some(asio::buffer(client.unsent()), error);
      if (error == asio::error::would_block) {
        await_room();
      } else if (error) {
        client.drop();
      } else {
        client.sent(bytes);
      }
    }
  }

  void await_room() {
    is_writing = true;
    socket.async_wait(Socket::wait_write, [this, self = owner()](const error_code& /*error*/) {
      is_writing = false;
      take_turn();
    });
  }

  void end_output() override {
    error_code ignored;
    socket.shutdown(Socket::shutdown_send, ignored);
  }
};

class TlsConnection final : public Connection {
 public:
  TlsConnection(Hub& hub, Clients& clients, Arrival& arrival)
      : Connection(hub, clients, arrival), stream_(socket, *arrival.tls) {}

  // Until the handshake ends, it counts as both a read and a write.
  void start() override {
    constexpr std::chrono::seconds handshake_limit{10};
    is_reading = is_writing = true;
    deadline_.expires_after(handshake_limit);
    deadline_.async_wait([this, self = owner()](const error_code& error) {
      if (!error && !is_established_) client.drop();
    });
    stream_.async_handshake(asio::ssl::stream_base::server,
                            [this, self = owner()](const error_code& error) { begin(error); });
  }

 private:
  void begin(const error_code& error) {
    deadline_.cancel();
    is_reading = is_writing = false;
    is_established_ = !error;
    if (error.category() == asio::error::get_ssl_category()) {
      const long verdict = ::SSL_get_verify_result(stream_.native_handle());
      client.hub.complain(
          "TLS with " + client.address + " has failed: " +
          (verdict == X509_V_OK ? error.message() : ::X509_verify_cert_error_string(verdict)));
    }
    if (error) {
      ++client.hub.statistics.rejected_connections;
      client.drop();
    }
    take_turn();
  }

  void read() override { read_from(stream_); }

  // The client's output may move while a write is under way, so it goes by copies.
  void flush() override {
    constexpr std::size_t most_bytes = std::size_t{64} << 10;
    if (is_writing || client.unsent().empty()) return;
    is_writing = true;
    in_flight_ = client.unsent().substr(0, most_bytes);
    asio::async_write(stream_, asio::buffer(in_flight_),
                      [this, self = owner()](const error_code& error, std::size_t bytes) {
                        is_writing = false;
                        if (error) client.drop();
                        if (!client.is_dropped()) client.sent(bytes);
                        if (client.unsent().empty()) std::string().swap(in_flight_);
                        take_turn();
                      });
  }

  void end_output() override {
    if (client.is_dropped() || !std::exchange(is_established_, false)) return;
    stream_.async_shutdown([self = owner()](const error_code& /*error*/) {});
  }

  asio::ssl::stream<Socket&> stream_;
  Timer deadline_{socket.get_executor()};
  std::string in_flight_;
  bool is_established_ = false;
};

}  // namespace

void start_client(Hub& hub, Clients& clients, Arrival arrival) {
  std::shared_ptr<Connection> connection;
  if (arrival.tls != nullptr) {
    connection = std::make_shared<TlsConnection>(hub, clients, arrival);
  } else {
    connection = std::make_shared<PlainConnection>(hub, clients, arrival);
  }
  if (!arrival.refusal.empty()) connection->client.close_with(arrival.refusal);
  connection->start();
}

}  // namespace shmq::gateway
