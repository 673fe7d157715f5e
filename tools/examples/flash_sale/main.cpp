// A flash sale. Front ends decide in shared memory and answer at once; workers write the accepted
// orders to a slow database; orders that are not paid in time are cancelled and their items sold
// again. Each role is a process, and any number of each may run. docs/streams.md walks through it.
#include <array>
#include <charconv>
#include <chrono>
#include <iostream>
#include <span>
#include <string>
#include <thread>

#include <shmq/shmq.hpp>

#include "orders.hpp"
#include "sale.hpp"

namespace flash_sale {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

constexpr std::string_view usage = R"(Usage: shmq_flash_sale STORE DATABASE ROLE...
  open ITEMS               Begin the sale
  front                    Read one buyer a line, and answer each
  worker PAY_MS WRITE_MS   Record orders, payable for PAY_MS, taking WRITE_MS over each
  canceller                Cancel the orders that are not paid in time
  pay BUYER
  orders                   List the database
)";

constexpr std::string_view unpaid_prefix = "unpaid:";
constexpr std::size_t longest_buyer = 256;

std::int64_t number(std::string_view text) {
  std::int32_t value = -1;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || value < 0) {
    throw std::runtime_error("expected a number from 0 to 2147483647");
  }
  return value;
}

std::string clock_text(milliseconds ahead = {}) {
  return std::to_string((std::chrono::system_clock::now().time_since_epoch() + ahead) / 1ms);
}

std::string unpaid_key(std::string_view order) { return std::string(unpaid_prefix).append(order); }

shmq::Group recorders(const shmq::Store& store) { return Sale(store).stream().group("recorders"); }

// Opening it again changes nothing, so a restart may simply repeat every command.
void open(const shmq::Store& store, Orders orders, std::int64_t items) {
  orders.create();
  store.keys().set_events(store.keys().events() + "Ex");
  Sale(store).open(items);
}

void front(const shmq::Store& store) {
  // In the order of Answer.
  constexpr std::array words{"accepted", "duplicate", "cancelled", "sold-out"};
  Sale sale(store);
  for (std::string buyer; std::getline(std::cin, buyer);) {
    const bool is_valid = !buyer.empty() && buyer.size() <= longest_buyer;
    std::cout << (is_valid ? words.at(static_cast<std::size_t>(sale.attempt(buyer))) : "invalid")
              << ' ' << buyer << std::endl;
  }
}

// An order is acknowledged only after its row and its timer exist. If this process dies before
// that, another worker is given the order.
void work(const shmq::Store& store, Orders orders, milliseconds to_pay, milliseconds to_write) {
  const shmq::Keys keys = store.keys();
  const auto record = [&](const shmq::Entry& order) {
    if (!order.find("buyer")) return;  // The opening, or a cancellation.
    const std::string id = to_string(order.id());
    if (order.deliveries() > 1) std::cout << "retrying " << id << std::endl;
    std::this_thread::sleep_for(to_write);
    orders.insert(id, order["buyer"], clock_text(to_pay));
    keys.set(unpaid_key(id), "", {.ttl = to_pay});
  };
  const auto complain = [](const shmq::WorkerEvent& event) {
    if (!event.error.empty()) std::cerr << to_string(event.id) << ": " << event.error << '\n';
  };
  // The buyer has been told yes, so it never gives up.
  shmq::Worker(recorders(store), record,
               {.max_deliveries = shmq::Entry::max_deliveries, .on_event = complain})
      .run();
}

// An expiry event comes at most once, and not at all while no canceller runs. So events make it
// prompt, and a sweep of the database makes it certain.
[[noreturn]] void cancel(const shmq::Store& store, Orders orders) {
  Sale sale(store);
  const auto report = [&](const char* cause, const std::vector<std::string>& buyers) {
    for (const std::string& buyer : buyers) {
      sale.cancel(buyer);
      std::cout << cause << ' ' << buyer << std::endl;
    }
  };
  shmq::Subscriber expiries = store.subscriber();
  expiries.subscribe("__keyevent@0__:expired");
  constexpr auto between_sweeps = 30s;
  for (;;) {
    report("swept", orders.cancel_overdue(clock_text()));
    // A canceller may have died between the database and the sale.
    for (const std::string& buyer : orders.cancelled()) sale.cancel(buyer);
    std::cout << "watching" << std::endl;
    const auto next_sweep = std::chrono::steady_clock::now() + between_sweeps;
    for (shmq::Duration left = between_sweeps; left > 0s;) {
      const shmq::Publications events = expiries.receive({.block = left});
      for (const shmq::Publication event : events) {
        if (!event.payload.starts_with(unpaid_prefix)) continue;
        report("expired", orders.cancel(event.payload.substr(unpaid_prefix.size())));
      }
      left = events.missed() != 0 ? 0s : next_sweep - std::chrono::steady_clock::now();
    }
  }
}

// The database decides between a payment and a cancellation. Removing the timer only saves work.
void pay(const shmq::Store& store, Orders orders, std::string_view buyer) {
  const std::vector<std::string> paid = orders.pay(buyer, clock_text());
  if (paid.empty()) throw std::runtime_error("that buyer has no order that can be paid now");
  store.keys().remove(unpaid_key(paid[0]));
}

bool run(std::span<char*> words) {
  if (words.size() < 4) return false;
  const auto is = [&](std::string_view role, std::size_t arguments) {
    return words[3] == role && words.size() == 4 + arguments;
  };
  const auto store = [&] { return shmq::Store::open(words[1]); };
  const auto orders = [&] { return Orders(words[2]); };
  if (is("open", 1)) {
    open(store(), orders(), number(words[4]));
  } else if (is("front", 0)) {
    front(store());
  } else if (is("worker", 2) && number(words[4]) > 0) {
    work(store(), orders(), milliseconds(number(words[4])), milliseconds(number(words[5])));
  } else if (is("canceller", 0)) {
    cancel(store(), orders());
  } else if (is("pay", 1)) {
    pay(store(), orders(), words[4]);
  } else if (is("orders", 0)) {
    for (const std::string& row : orders().list()) std::cout << row << '\n';
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace flash_sale

int main(int argc, char** argv) {
  try {
    if (flash_sale::run({argv, static_cast<std::size_t>(argc)})) return 0;
    std::cerr << flash_sale::usage;
    return 2;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
