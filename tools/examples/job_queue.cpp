// A job queue with two priorities, a scheduled job, a retry and a dead letter. Usage:
// shmq_job_queue STORE
#include <chrono>
#include <iostream>

#include <shmq/shmq.hpp>

int main(int argc, char** argv) try {
  using namespace std::chrono_literals;
  const auto store = shmq::Store::open(argc > 1 ? argv[1] : "example");
  const auto urgent = store.stream("mail:urgent");
  const auto normal = store.stream("mail");

  normal.add({{"to", "ada"}});
  normal.add({{"to", ""}});
  urgent.add({{"to", "grace"}});
  normal.schedule({{"to", "last"}}, 500ms);
  normal.cancel(normal.schedule({{"to", "nobody"}}, 1h));

  const std::stop_source stop;
  bool server_is_up = false;
  const auto send = [&](const shmq::Entry& entry, shmq::Job& job) {
    if (entry["to"].empty()) return job.reject("no address");
    if (entry["to"] == "ada" && !std::exchange(server_is_up, true)) return job.retry_after(10ms);
    std::cout << "sent to " << entry["to"] << '\n';
    if (entry["to"] == "last") stop.request_stop();
  };
  shmq::Worker({urgent.group("senders"), normal.group("senders")}, send).run(stop.get_token());

  for (const shmq::Entry& letter : shmq::DeadLetters(normal.group("senders")).list()) {
    std::cout << "gave up: " << letter["dead.error"] << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
