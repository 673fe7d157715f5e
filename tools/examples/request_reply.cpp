// A service that answers requests, and two ways to ask it. Usage: shmq_request_reply STORE
#include <iostream>
#include <thread>

#include <shmq/shmq.hpp>

int main(int argc, char** argv) try {
  const auto prices = shmq::Store::open(argc > 1 ? argv[1] : "example").stream("prices");

  // The service can be in another process, or in many.
  const shmq::Worker service(prices.group("quotes"), [](const shmq::Entry& entry, shmq::Job& job) {
    job.reply({{"symbol", entry["symbol"]}, {"price", "101.5"}});
  });
  const std::jthread thread([&](const std::stop_token& stop) { service.run(stop); });

  if (const auto reply = prices.request({{"symbol", "X"}}))
    std::cout << "X costs " << (*reply)["price"] << '\n';

  shmq::Requester requester = prices.requester();
  for (const char* symbol : {"Y", "Z"}) requester.send({{"symbol", symbol}});
  while (const auto done = requester.receive({.block = shmq::forever})) {
    if (const auto& reply = done->response)
      std::cout << (*reply)["symbol"] << " costs " << (*reply)["price"] << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
