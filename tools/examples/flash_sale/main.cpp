// A flash sale. Front ends decide in shared memory and answer at once; workers write the accepted
// orders to a slow database; orders that are not paid in time are cancelled and their items sold
// again. Each role is a process, and any number of each may run. docs/flash-sale.md walks through
// it.
#include <charconv>
#include <chrono>
#include <iostream>
#include <span>
#include <string>
#include <thread>

#include <shmq/shmq.hpp>

#include "orders.hpp"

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

shmq::Stream order_stream(const shmq::Store& store) {
  return store.stream("orders", {.capacity = 1 << 20});
}

// Opening it again changes nothing, so a restart may simply repeat every command.
void open(const shmq::Store& store, Orders orders, std::int64_t items) {
  orders.create();
  order_stream(store).group("recorders");
  const shmq::Keys keys = store.keys();
  keys.set_events(keys.events() + "Ex");
  keys.set("items", std::to_string(items), {.only_if = shmq::SetIf::absent});
}

// "taken" counts every accepted order, and the attempts that are about to be accepted or undone.
// The supply only grows. So an attempt that takes a number within the supply cannot oversell. A
// front end that is killed before the add has answered nobody, and at worst leaves one item unsold.
std::string_view attempt(const shmq::Keys& keys, const shmq::Stream& orders,
                         std::string_view buyer) {
  const auto count = [&](const char* key) { return number(keys.get(key).value_or("0")); };
  const std::int64_t supply = count("items") + count("returned");
  if (count("taken") >= supply) return "sold-out";  // The rush ends here, and stores nothing.

  const std::string buyer_key = std::string("buyer:").append(buyer);
  if (!keys.set(buyer_key, "", {.only_if = shmq::SetIf::absent})) return "duplicate";
  const bool in_stock = keys.increment("taken") <= supply;
  if (in_stock && orders.try_add({{"buyer", buyer}}, {.block = 1s})) return "accepted";
  keys.increment("taken", -1);
  keys.remove(buyer_key);
  return in_stock ? "busy" : "sold-out";
}

void front(const shmq::Store& store) {
  const shmq::Keys keys = store.keys();
  const shmq::Stream orders = order_stream(store);
  for (std::string buyer; std::getline(std::cin, buyer);) {
    const bool is_valid = !buyer.empty() && buyer.size() <= longest_buyer;
    std::cout << (is_valid ? attempt(keys, orders, buyer) : "invalid") << ' ' << buyer << std::endl;
  }
}

// An order is acknowledged only after its row and its timer exist. If this process dies before
// that, another worker is given the order.
void work(const shmq::Store& store, Orders orders, milliseconds to_pay, milliseconds to_write) {
  const shmq::Keys keys = store.keys();
  const auto record = [&](const shmq::Entry& order) {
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
  shmq::Worker(order_stream(store).group("recorders"), record,
               {.max_deliveries = shmq::Entry::max_deliveries, .on_event = complain})
      .run();
}

// An expiry event comes at most once, and not at all while no canceller runs. So events make it
// prompt, and a sweep of the database makes it certain.
[[noreturn]] void cancel(const shmq::Store& store, Orders orders) {
  const auto report = [&](const char* cause, const std::vector<std::string>& buyers) {
    // A total and not an increment, so that a crash can neither skip an item nor return one twice.
    store.keys().set("returned", orders.count_cancelled());
    for (const std::string& buyer : buyers) std::cout << cause << ' ' << buyer << std::endl;
  };
  shmq::Subscriber expiries = store.subscriber();
  expiries.subscribe("__keyevent@0__:expired");
  constexpr auto between_sweeps = 30s;
  for (;;) {
    report("swept", orders.cancel_overdue(clock_text()));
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
