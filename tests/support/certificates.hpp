// Certificates for tests of TLS, which the openssl command makes afresh.
#pragma once

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "support/support.hpp"

namespace shmq::test {

class Authority {
 public:
  Authority() {
    run("openssl req -x509 " + new_key("ca") + " -subj /CN=authority -days 2 -out ca.crt");
  }

  [[nodiscard]] std::string certificate() const { return folder_.path() / "ca.crt"; }

  struct Identity {
    std::string certificate;
    std::string key;
  };
  /// `names` is as in "DNS:localhost,IP:127.0.0.1". With days below zero, it has expired.
  [[nodiscard]] Identity issue(const std::string& names, int days = 1) {
    const std::string stem = std::to_string(++issued_);
    run("openssl req -new " + new_key(stem) + " -subj /CN=holder -addext subjectAltName=" + names +
        " | openssl x509 -req -CA ca.crt -CAkey ca.key -copy_extensions copy -days " +
        std::to_string(days) + " -out " + stem + ".crt");
    return {folder_.path() / (stem + ".crt"), folder_.path() / (stem + ".key")};
  }

 private:
  static std::string new_key(const std::string& stem) {
    return "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout " + stem + ".key";
  }

  void run(const std::string& command) const {
    const std::string line = "cd " + folder_.path().native() + " && (" + command + ") 2>log";
    // NOLINTNEXTLINE(cert-env33-c, concurrency-mt-unsafe): the test chooses every word.
    if (std::system(line.c_str()) != 0) throw std::runtime_error("this has failed: " + command);
  }

  ScratchDirectory folder_;
  int issued_ = 0;
};

}  // namespace shmq::test
