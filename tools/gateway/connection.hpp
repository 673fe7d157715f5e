// A client's socket, with or without TLS.
#pragma once

#include <boost/asio/basic_stream_socket.hpp>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <memory>
#include <string>

#include "common/tls.hpp"
#include "gateway/client.hpp"

namespace shmq::gateway {

// Naming the executor spares each operation a type-erased one.
using Executor = boost::asio::io_context::executor_type;
using AnyProtocol = boost::asio::generic::stream_protocol;
using Socket = boost::asio::basic_stream_socket<AnyProtocol, Executor>;
using Timer = boost::asio::basic_waitable_timer<Clock, boost::asio::wait_traits<Clock>, Executor>;

/// A socket that has just been accepted, and does not block.
struct Arrival {
  Socket socket;
  bool is_tcp;
  std::string address;
  common::TlsContext* tls = nullptr;
  /// If not empty, the client is told this error and nothing more.
  std::string refusal{};
};

/// Starts a client, which lives until its socket closes or the loop is destroyed.
void start_client(Hub& hub, Clients& clients, Arrival arrival);

}  // namespace shmq::gateway
