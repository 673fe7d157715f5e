// The shop's database. Every change can be repeated without harm, because a process may be killed
// after making it and before saying so.
#pragma once

#include <sqlite3.h>

#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace flash_sale {

class Orders {
 public:
  /// Milliseconds since the Unix epoch are passed as text, like everything else.
  using Text = std::string_view;

  explicit Orders(const std::string& path) {
    sqlite3* opened = nullptr;
    const int status = sqlite3_open(path.c_str(), &opened);
    database_.reset(opened);
    check(status);
    sqlite3_busy_timeout(opened, 60'000);
  }

  /// It has no rule on buyers or stock: the front ends see to those.
  void create() {
    run("PRAGMA journal_mode = WAL");
    run("CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, buyer TEXT, due INTEGER, "
        "state TEXT DEFAULT 'unpaid')");
  }

  void insert(Text id, Text buyer, Text due) {
    run("INSERT OR IGNORE INTO orders (id, buyer, due) VALUES (?, ?, ?)", {id, buyer, due});
  }

  /// The order's ID, unless the buyer has none that can still be paid.
  std::vector<std::string> pay(Text buyer, Text now) {
    return run(
        "UPDATE orders SET state = 'paid' WHERE buyer = ? AND state = 'unpaid' AND due >= ? "
        "RETURNING id",
        {buyer, now});
  }

  // cancel() and cancel_overdue() return the buyers whose orders they cancelled.
  std::vector<std::string> cancel(Text id) {
    return run(
        "UPDATE orders SET state = 'cancelled' WHERE id = ? AND state = 'unpaid' RETURNING buyer",
        {id});
  }
  std::vector<std::string> cancel_overdue(Text now) {
    return run(
        "UPDATE orders SET state = 'cancelled' WHERE due < ? AND state = 'unpaid' RETURNING buyer",
        {now});
  }

  std::vector<std::string> cancelled() {
    return run("SELECT buyer FROM orders WHERE state = 'cancelled'");
  }

  std::vector<std::string> list() { return run("SELECT state || ' ' || buyer FROM orders"); }

 private:
  /// Returns the first column.
  std::vector<std::string> run(const char* sql, std::initializer_list<Text> values = {}) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(database_.get(), sql, -1, &prepared, nullptr));
    const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(prepared,
                                                                           sqlite3_finalize);
    int index = 0;
    for (const Text value : values) {
      check(
          sqlite3_bind_text64(prepared, ++index, value.data(), value.size(), nullptr, SQLITE_UTF8));
    }
    std::vector<std::string> column;
    while (check(sqlite3_step(prepared)) == SQLITE_ROW) {
      const auto* const bytes = static_cast<const char*>(sqlite3_column_blob(prepared, 0));
      column.emplace_back(bytes, bytes + sqlite3_column_bytes(prepared, 0));
    }
    return column;
  }

  int check(int status) {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return status;
    throw std::runtime_error(std::string("the database says: ") + sqlite3_errmsg(database_.get()));
  }

  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, sqlite3_close};
};

}  // namespace flash_sale
