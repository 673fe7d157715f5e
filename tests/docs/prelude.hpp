// The names that the docs' fragments assume.
#pragma once

#include <chrono>
#include <exception>
#include <iostream>
#include <string_view>
#include <thread>

#include <shmq/shmq.hpp>

struct Prelude {
  static void cancel(std::string_view key);
  static void cancel_order(const shmq::Publication& message);
  static void charge(std::string_view user);
  static void handle(std::string_view channel, std::string_view payload);
  static void report(shmq::Registration source, const std::exception_ptr& error);
  static void resynchronise();
  static void run(std::string_view job);
  static void sold_out();
  static bool bank_is_open();

  shmq::Store store;
  shmq::Stream orders;
  shmq::Stream prices;
  shmq::List jobs;
};
