// Four threads book payments, and each account's stay in order. Usage: shmq_ordered_workers STORE
#include <array>
#include <atomic>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include <shmq/shmq.hpp>

int main(int argc, char** argv) try {
  const auto payments = shmq::Store::open(argc > 1 ? argv[1] : "example").stream("payments");
  const auto group = payments.group("ledger", shmq::Start::now());

  std::array<std::string, 3> statements;  // No lock: one account is in one handler at a time.
  std::atomic<std::size_t> left = 5 * statements.size();
  for (std::size_t count = 0; count < left; ++count) {
    payments.add({{"account", std::to_string(count % statements.size())},
                  {"number", std::to_string(count / statements.size())}});
  }

  const std::stop_source stop;
  const auto book = [&](const shmq::Entry& entry) {
    statements.at(std::stoul(std::string(entry["account"]))) += entry["number"];
    if (--left == 0) stop.request_stop();
  };
  const shmq::Worker worker(group, book, {.order_by = "account"});
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) thread = std::jthread([&] { worker.run(stop.get_token()); });
  threads.clear();

  for (const std::string& statement : statements) std::cout << "booked " << statement << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
